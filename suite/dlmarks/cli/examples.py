"""The examples that end each command's help, as what each does and its command line."""

# By the command's name. A test parses every line with the real options.
EXAMPLES: dict[str, dict[str, str]] = {
    "dlmarks": {
        "See what a run would download, and how long it would take": "dlmarks plan",
        "Check in a few minutes that everything works": "dlmarks run --quick",
        "Show one command's options and examples": "dlmarks run --help",
    },
    "plan": {
        "What would a run on this machine cost?": "dlmarks plan",
        "Plan for a GPU that is somewhere else": "dlmarks plan --gpu h100 --study modern",
        "The same for a script": "dlmarks plan --gpu h100 --study modern --format json",
    },
    "run": {
        "Check in a few minutes that everything works": "dlmarks run --quick",
        "Time this machine's GPU; repeat the command to resume": "dlmarks run --out results/mine",
        "Time one network in two precisions": (
            "dlmarks run --network resnet-50 --precision fp32 --precision bf16"
        ),
        "Time your own model": "dlmarks run --network model.py:build --framework pytorch",
    },
    "reproduce": {
        "Repeat a run, and see whether it has become slower": "dlmarks reproduce results/mine",
    },
    "list": {
        "Show the studies that --study takes": "dlmarks list studies",
        "Show the GPUs that --gpu knows, for a script": "dlmarks list gpus --format json",
    },
    "report": {
        "Print a run's table again": "dlmarks report results/mine",
        "Set two runs side by side in a web page": (
            "dlmarks report results/mine results/other --out report.html"
        ),
        "Set a run beside a published table": "dlmarks report results/mine published:microway",
        "Export the times to a spreadsheet": "dlmarks report results/mine --out times.csv",
    },
    "compare": {
        "Did the upgrade make anything slower?": "dlmarks compare results/before results/after",
        "In CI, fail on a slowdown of 3% or on a lost case": (
            "dlmarks compare old new --threshold 3 --strict --out junit.xml"
        ),
    },
    "share": {
        "Make a file to give away": "dlmarks share results/run1 --out shared/my-gpu.json",
        "Make a sortable page of a folder of such files": "dlmarks report shared --out index.html",
    },
    "doctor": {"Find out why a run cannot start here": "dlmarks doctor"},
    "accept": {
        "Test this node for ten minutes": "dlmarks accept",
        "Only read the error counters, with no load": "dlmarks accept --passive",
        "Test every node of a Slurm partition": "dlmarks accept --partition gpu --expect-gpus 4",
    },
    "test-gpu": {
        "Make every check on this machine's GPU": "dlmarks test-gpu",
        "Make two of them": "dlmarks test-gpu --check timing --check copies",
    },
    "audit": {
        "Will the images run on a P100?": "dlmarks audit --gpu p100",
        "Will each batch fit its memory?": "dlmarks audit --gpu p100 --rehearse",
    },
    "submit": {
        "Run on a node with an A100, and wait for the table": "dlmarks submit --gpu a100 --wait",
        "Only print the batch script": "dlmarks submit --gpu a100 --partition gpu --dry-run",
        "Look for slow nodes": "dlmarks submit --gpu a100 --partition gpu --every node",
    },
    "status": {"See which jobs have finished": "dlmarks status results/mine"},
    "resubmit": {
        "Finish a run whose jobs ran out of time": "dlmarks resubmit results/mine --time 2:00:00",
    },
    "cancel": {"Stop the jobs, and keep what they measured": "dlmarks cancel results/mine"},
    "work": {"Carry out the first task here": "dlmarks work results/mine 0"},
    "build": {
        "Download and build now, to run later": "dlmarks build",
        "On a login node, build for the compute nodes": (
            "dlmarks build --gpu a100 --driver 535.54.03 --runtime apptainer"
        ),
    },
    "bundle": {
        "Pack all that a machine with no internet needs": (
            "dlmarks bundle --gpu a100 --out dlmarks-a100.sh"
        ),
        "Make one SIF that runs by itself": (
            "dlmarks bundle --gpu a100 --framework pytorch --out pytorch.sif"
        ),
    },
    "load": {"Use an image that was built on another machine": "dlmarks load pytorch.sif"},
    "render": {
        "Write the recipes of an H100's images": "dlmarks render --gpu h100 --out my-recipes",
    },
    "exec": {
        "Run your script in JAX's image": "dlmarks exec --framework jax -- python train.py",
        "Open a shell in PyTorch's": "dlmarks exec --framework pytorch -- bash",
    },
    "lock": {
        "Lock a stack of your own after a change": "dlmarks lock --stack my-stack.yaml",
        "Move an added package to its newest release": "dlmarks lock --pip einops",
    },
    "reference": {
        "Compute what your network's results must be": "dlmarks reference --network my-net.yaml",
    },
    "schema": {
        "Let an editor check your study files": "dlmarks schema study > study.schema.json",
    },
    "install-apptainer": {
        "Get a container engine where you have no root": "dlmarks install-apptainer",
    },
    "clean": {
        "See what takes the space": "dlmarks clean",
        "Free the downloads, and keep the images": "dlmarks clean packages",
    },
    "completion": {
        "Turn it on in bash, for every new shell": "dlmarks completion bash >> ~/.bashrc",
        "In zsh, below the line that runs compinit": "dlmarks completion zsh >> ~/.zshrc",
        "In fish": "dlmarks completion fish > ~/.config/fish/completions/dlmarks.fish",
    },
}
