"""What a job can ask for. Its `task` names a module here, whose `run` carries it out."""
