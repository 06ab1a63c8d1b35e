"""The engines that steppe is compared with: how to install them, find them and set them up."""

import os
import subprocess
import sys
from dataclasses import dataclass
from importlib.metadata import distributions
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]

# Each engine's name in the manual, by the name of its package.
TITLES = {
    "steppe": "steppe",
    "tensorflow": "TensorFlow",
    "jax": "JAX",
    "torch": "PyTorch",
    "onnxruntime": "ONNX Runtime",
    "transformers": "transformers",
    "llama.cpp": "llama.cpp",
    "numpyro": "NumPyro",
    "nutpie": "nutpie",
    "tensorflow-probability": "TensorFlow Probability",
    "cmdstan": "CmdStan",
}
# The limits of oneDNN, MKL, OpenBLAS, PyTorch's own kernels and XLA's generated code.
ON_AVX2 = {
    "ONEDNN_MAX_CPU_ISA": "AVX2",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
    "OPENBLAS_CORETYPE": "Haswell",
    "ATEN_CPU_CAPABILITY": "avx2",
    "XLA_FLAGS": "--xla_cpu_max_isa=AVX2",
}


@dataclass(frozen=True)
class Environment:
    """A Python with some peers and this checkout's steppe, so that all share one Keras or PyMC."""

    name: str
    from_conda_forge: str
    from_pypi: str
    # Their requirements would bring a second TensorFlow.
    without_requirements: str = ""

    @property
    def folder(self) -> Path:
        return Path(os.environ.get("STEPPE_PEERS", ROOT / "build/peers"), self.name).resolve()

    @property
    def python(self) -> Path:
        return self.folder / "bin/python"

    def install(self) -> None:
        """Makes the environment, or brings its packages from PyPI up to date."""
        if not self.python.exists():
            python = "python={}.{}".format(*sys.version_info)
            create = "micromamba create --yes --quiet --override-channels --channel conda-forge"
            packages = [python, "pip", *self.from_conda_forge.split()]
            subprocess.run([*create.split(), "--prefix", self.folder, *packages], check=True)
        pip = [self.python, *"-m pip install --quiet --upgrade --root-user-action=ignore".split()]
        subprocess.run([*pip, *self.from_pypi.split()], check=True)
        if self.without_requirements:
            subprocess.run([*pip, "--no-deps", *self.without_requirements.split()], check=True)
        link = [ROOT / "python/develop.py", "link", ROOT / "python/steppe"]
        subprocess.run([self.python, *link], check=True)


# keras-hub 0.32 imports neither on Keras 3.16 nor with tokenizers 1.
FRAMEWORKS = Environment(
    "frameworks",
    "pytorch=*=cpu_* llama.cpp=*=cpu_*",
    """keras<3.16 tensorflow-cpu tensorboard jax numpyro nutpie pandas pillow scikit-learn pytest
    onnx onnx-ir onnxruntime transformers peft gguf grain kagglehub regex sentencepiece tokenizers<1
    cloudpickle decorator dm-tree tensorflow-datasets importlib_resources""",
    "keras-hub<0.33 tensorflow-probability tf-keras",
)
PYMC = Environment("pymc", "cmdstan", "pymc<7 nutpie cmdstanpy>=2 ml_dtypes")


def versions(packages: list[str]) -> dict[str, str | None]:
    """Of the packages in the Python that calls this, without importing them. None if missing."""
    from_conda = (file.stem.rsplit("-", 2) for file in Path(sys.prefix).glob("conda-meta/*.json"))
    found = {name: version for name, version, _ in from_conda}
    # TensorFlow's distribution has another name if it is built for CPUs only.
    for each in distributions():
        found[(each.name or "").lower().replace("_", "-").removesuffix("-cpu")] = each.version
    return {name: found.get(name) for name in packages}


def variables(engine: str, isa: str | None, device: str) -> dict[str, str]:
    """The environment variables of an engine's process."""
    # OPENBLAS_* settings can pin a peer to an older instruction set.
    found = {name: x for name, x in os.environ.items() if not name.startswith("OPENBLAS_")}
    found |= {
        "KERAS_BACKEND": engine if engine in ("tensorflow", "jax", "torch") else "steppe",
        "STEPPE_DEVICE": device,
        "PYTHONPATH": os.pathsep.join(filter(None, [str(ROOT), found.get("PYTHONPATH")])),
        "TF_CPP_MIN_LOG_LEVEL": "3",
        "XLA_PYTHON_CLIENT_PREALLOCATE": "false",
    }
    return found | ({"STEPPE_ISA": isa} if isa else {}) | (ON_AVX2 if isa == "avx2" else {})
