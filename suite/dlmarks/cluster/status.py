"""How far a submitted run has got: its files say what is done, and the queue what is to come."""

import time
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from dlmarks.cluster import slurm
from dlmarks.errors import DlmarksError
from dlmarks.planning.document import text_table
from dlmarks.progress import Progress, count_of
from dlmarks.results.submission import Submission, SubmittedRun, decisive_cases

# Asking more often would burden a controller that thousands share.
_POLL_S = (2, 30)
_FAILED_POLLS = 10


@dataclass(frozen=True)
class TaskState:
    index: int
    name: str
    finished_cases: int
    is_complete: bool
    # Of its latest job.
    job: str | None
    is_queued: bool
    detail: str
    cluster: str | None = None

    @property
    def is_missing(self) -> bool:
        return not (self.is_complete or self.is_queued)

    @property
    def word(self) -> str:
        return "queued" if self.is_queued else "done" if self.is_complete else "unfinished"


def queued_jobs(
    run: SubmittedRun,
) -> dict[int, tuple[str | None, str | None, slurm.JobState | None]]:
    """The id, the cluster and the state of each task's latest job.

    Ask this before reading the tasks' files: a job that ends in between has left them all by then.
    """
    jobs = {index: job for job in run.jobs() for index in job.tasks}
    queues = {cluster: slurm.states(cluster) for cluster in {job.cluster for job in jobs.values()}}
    ids = {index: f"{job.id}_{index}" if job.is_array else job.id for index, job in jobs.items()}
    return {n: (ids[n], job.cluster, queues[job.cluster].get(ids[n])) for n, job in jobs.items()}


def task_states(run: SubmittedRun, submission: Submission) -> list[TaskState]:
    jobs, states = queued_jobs(run), []
    for index, task in enumerate(submission.tasks):
        job, cluster, in_queue = jobs.get(index, (None, None, None))
        ending = run.ending(index)
        cases = decisive_cases(run.parts(index))
        finished = [is_finished for _, _, is_finished in cases]
        # A CPU baseline that met its time limit is as whole as it will get.
        is_complete = ending == "" and all(
            done or part.is_baseline(key) for part, key, done in cases
        )
        is_queued = bool(in_queue and in_queue.is_active)
        if in_queue and (is_queued or ending is None):
            detail = f"{in_queue.state.lower()}: {in_queue.detail}".removesuffix(": None")
        elif is_complete:
            detail = ""
        else:
            unended = "its job has ended early" if job else "not submitted"
            detail = unended if ending is None else ending or "some cases failed or were cut short"
        states.append(
            TaskState(index, task.name, sum(finished), is_complete, job, is_queued, detail, cluster)
        )
    return states


def task_counts(states: Sequence[TaskState]) -> str:
    words = Counter(state.word for state in states)
    tasks = ", ".join(
        f"{words[word]} {word}" for word in ("done", "queued", "unfinished") if words[word]
    )
    return f"{count_of(len(states), 'task')}: {tasks}"


def summary(states: Sequence[TaskState]) -> str:
    cases = count_of(sum(state.finished_cases for state in states), "case")
    return f"{task_counts(states)}; {cases} finished"


def status_text(states: Sequence[TaskState]) -> str:
    rows = [[s.name, s.word, s.finished_cases, s.job, s.detail.partition("\n")[0]] for s in states]
    return f"{text_table(rows, ['task', 'state', 'cases', 'job', ''])}\n\n{summary(states)}"


def wait(run: SubmittedRun, progress: Progress) -> list[TaskState]:
    submission = run.read()
    return wait_for(lambda: task_states(run, submission), progress, summary)


def wait_for(
    ask: Callable[[], list[TaskState]],
    progress: Progress,
    sum_up: Callable[[Sequence[TaskState]], str],
) -> list[TaskState]:
    last_line, failures, started = "", 0, time.monotonic()
    while True:
        try:
            states, failures = ask(), 0
        except DlmarksError:
            # A busy controller drops requests, and the jobs are none the worse for it.
            if (failures := failures + 1) >= _FAILED_POLLS:
                raise
        else:
            waiting = next((s.detail for s in states if s.detail.startswith("pending")), "")
            line = sum_up(states) + (f" ({waiting})" if waiting else "")
            if line != last_line:
                progress.notice(last_line := line)
            if not any(state.is_queued for state in states):
                return states
        time.sleep(min(max(_POLL_S[0], (time.monotonic() - started) / 30), _POLL_S[1]))
