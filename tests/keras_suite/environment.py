"""Makes the environment for Keras's tests. Only conda-forge's build of Keras ships them."""

import shutil
import subprocess
import sys

from keras_pytest import OUTPUT

# With this Python's version, the checkout's extension serves both environments.
FROM_CONDA_FORGE = [
    "python={}.{}".format(*sys.version_info),
    "keras=3.15.1",
    "pytorch=*=cpu_*",
    "pip",
]
FROM_PYPI = (
    "tensorflow-cpu==2.22.* jax==0.10.* tensorboard grain orbax-checkpoint flax pandas scipy "
    "scikit-learn pillow hypothesis pytest>=9 pytest-xdist kagglehub regex sentencepiece "
    "tokenizers<1 huggingface_hub safetensors onnx onnxruntime"
).split()
# It would bring a second TensorFlow, which its models do not need.
WITHOUT_REQUIREMENTS = ["keras-hub==0.32.0"]


def main():
    folder = OUTPUT / "env"
    python, stamp = folder / "bin" / "python", folder / "requirements.txt"
    wanted = "\n".join(FROM_CONDA_FORGE + FROM_PYPI + WITHOUT_REQUIREMENTS)
    if not stamp.exists() or stamp.read_text() != wanted:
        installer = next(filter(shutil.which, ("micromamba", "mamba", "conda")), None)
        if installer is None:
            sys.exit("Keras's tests come from conda-forge: install micromamba, mamba or conda.")
        print(f"Making {folder}", flush=True)
        shutil.rmtree(folder, ignore_errors=True)
        channel = ["--override-channels", "--channel", "conda-forge"]
        _run(
            installer, "create", "--yes", "--quiet", "--prefix", folder, *channel, *FROM_CONDA_FORGE
        )
        install = [python, "-m", "pip", "install", "--quiet", "--root-user-action=ignore"]
        _run(*install, *FROM_PYPI)
        _run(*install, "--no-deps", *WITHOUT_REQUIREMENTS)
        stamp.write_text(wanted)


def _run(*command):
    subprocess.run(command, check=True)


if __name__ == "__main__":
    main()
