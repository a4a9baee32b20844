"""Building a job's model on the CPU, with the same weights and inputs in every process."""

import importlib.util
import os
import random
import sys
import types
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, Callable, Iterator

import numpy as np

from ..adapter import CaseError, Unsupported
from ..messages import ModelJob
from . import zoos
from .folder import unpack
from .program import Program
from .taming import tame

_KERAS_BACKENDS = {"pytorch": "torch", "tensorflow": "tensorflow", "jax": "jax"}
_KERAS_POLICIES = {"fp64": "float64", "bf16": "mixed_bfloat16", "fp16": "mixed_float16"}
# Those whose name for pip is not the one that is imported.
_PACKAGES = {"sklearn": "scikit-learn", "cv2": "opencv-python-headless", "PIL": "pillow"}
_PACKAGES.update(yaml="pyyaml", skimage="scikit-image")
# Relative imports need a package around the user's file.
_PACKAGE = "own_model"


def load_program(job: ModelJob) -> Program:
    """For one rank's share of the batch. The framework has been set up for the job."""
    source = job["model"]
    os.environ.update(KERAS_BACKEND=_KERAS_BACKENDS[job["framework"]], HF_HUB_OFFLINE="1")
    folder = unpack(source["files"])
    try:
        with _seeded(job["seed"]), _keras_prepared(job):
            if source["script"]:
                function = _function_in(folder / source["script"], source["entry"])
            else:
                function = zoos.function_for(source, folder)
            program = _program_of(function(job["batch"] // job["ranks"]), job)
            tame(program, job["seed"])
            for name, values in job["survey"]["statistics"].items() if "survey" in job else ():
                program.write(program.state[name], np.array(values, np.float32))
    except ModuleNotFoundError as error:
        raise _lack_of(error) from error
    except SyntaxError as error:
        raise CaseError(f"SyntaxError: {error.msg}") from error
    except SystemExit as error:
        raise CaseError(
            "the file ends the program; put its script under `if __name__ == '__main__':`"
        ) from error
    if job["step"] != "forward" and not program.weights:
        raise Unsupported("the model has no weights to train; give --step forward")
    return program


@contextmanager
def _seeded(seed: int) -> Iterator[None]:
    random.seed(seed)
    np.random.seed(seed)
    if "torch" in sys.modules:
        sys.modules["torch"].manual_seed(seed)
    # Left without a seed, NumPy's newer generator would take one from the system.
    fresh = getattr(np.random, "default_rng", None)
    if fresh:
        np.random.default_rng = lambda seed=None: fresh(
            random.getrandbits(64) if seed is None else seed
        )
    try:
        yield
    finally:
        if fresh:
            np.random.default_rng = fresh


def _keras_prepared(job: ModelJob) -> Any:
    """Keras fixes a layer's precision as it builds it."""
    if not job["model"]["uses_keras"]:
        return ExitStack()
    import keras

    if int(keras.__version__.partition(".")[0]) < 3:
        raise Unsupported(f"a Keras model needs Keras 3, and this stack has {keras.__version__}")
    if job["precision"] == "fp64" and job["framework"] != "tensorflow":
        if not hasattr(keras.config, "set_x64_mode"):
            raise Unsupported(f"Keras {keras.__version__} has float64 only in TensorFlow")
        keras.config.set_x64_mode("explicit_x64")
    if job["precision"] == "fp64" and job["framework"] == "jax":
        # Without it, JAX still narrows the constants within some of its own functions.
        sys.modules["jax"].config.update("jax_enable_x64", True)
    keras.config.set_dtype_policy(_KERAS_POLICIES.get(job["precision"], "float32"))
    keras.utils.set_random_seed(job["seed"])
    return keras.device("cpu")


def _function_in(path: Path, name: str) -> Callable[[int], Any]:
    sys.path.insert(0, str(path.parent))
    sys.argv = [path.name]
    package = sys.modules[_PACKAGE] = types.ModuleType(_PACKAGE)
    package.__path__ = [str(path.parent)]
    spec: Any = importlib.util.spec_from_file_location(f"{_PACKAGE}.{path.stem}", str(path))
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    own = (n for n, value in vars(module).items() if getattr(value, "__module__", "") == spec.name)
    if not callable(getattr(module, name, None)):
        raise zoos.unknown(f"{path.name} has no function", name, own)
    function: Callable[[int], Any] = getattr(module, name)
    return function


def _program_of(made: Any, job: ModelJob) -> Program:
    function = job["model"]["entry"]
    if not isinstance(made, (tuple, list)) or len(made) not in (2, 3):
        length = f" of {len(made)}" if isinstance(made, (tuple, list)) else ""
        raise CaseError(
            f"{function} returned a {type(made).__name__}{length}, "
            "not (model, inputs) or (model, inputs, loss)"
        )
    model, inputs, loss = [*made, None][:3]
    if not (loss is None or callable(loss)):
        raise CaseError(f"{function} returned a {type(loss).__name__} as its loss, not a function")
    # In PyTorch, a Keras model is a module too.
    if "keras" in sys.modules and isinstance(model, sys.modules["keras"].layers.Layer):
        from .keras_program import KerasProgram

        return KerasProgram(model, inputs, loss)
    if "torch" not in sys.modules or not isinstance(model, sys.modules["torch"].nn.Module):
        raise CaseError(
            f"{function} returned a {type(model).__name__} as its model, "
            "not a torch.nn.Module or a Keras model"
        )
    if job["framework"] != "pytorch":
        raise Unsupported("the model is PyTorch's")
    from .torch_program import TorchProgram

    return TorchProgram(model, inputs, loss)


def _lack_of(error: ModuleNotFoundError) -> Exception:
    module, dot, _ = (error.name or "").partition(".")
    if module in _KERAS_BACKENDS.values() and not dot:
        return Unsupported(f"the model needs {module}, which this stack lacks")
    if dot or not module:
        return CaseError(str(error))
    return CaseError(
        f"there is no module {module}; add it with --pip {_PACKAGES.get(module, module)}"
    )
