#!/bin/sh
# Installs the peers and the data set that compare.py needs, once; about a minute.
# With --newest, also installs or upgrades the peers' newest PyPI releases, which take several GB.
# With --bert, also installs transformers, for bert_check.py.
# With --samplers, also installs nutpie and TensorFlow Probability, for sampling.py.
set -eu
peers=${STEPPE_PEERS:-$HOME/.cache/steppe-peers}
case "$*" in
  "" | --newest | --bert | --samplers) ;;
  *) echo "usage: $0 [--newest | --bert | --samplers]" >&2; exit 2 ;;
esac

create() {
  name=$1
  shift
  [ -x "$peers/$name/bin/python" ] ||
    micromamba create -y -q -p "$peers/$name" -c conda-forge python=3.12 keras=3.15.1 "$@"
}

newest() {
  folder=$peers/$1-newest
  [ -x "$folder/bin/python" ] || "$peers/$1/bin/python" -m venv "$folder"
  shift
  "$folder/bin/python" -m pip install -q --upgrade keras pandas "$@"
}

# An environment that sees the packages of another, and adds some.
extend() {
  folder=$peers/$1
  [ -x "$folder/bin/python" ] || "$peers/$2/bin/python" -m venv --system-site-packages "$folder"
  shift 2
  "$folder/bin/python" -m pip install -q "$@"
}

create jax-torch 'jaxlib=*=cpu*' jax 'pytorch=*=cpu_mkl*' numpyro pandas
create tensorflow 'tensorflow=*=cpu*' pandas
if [ "$*" = --newest ]; then
  newest jax-torch jax torch
  newest tensorflow tensorflow
fi
if [ "$*" = --bert ]; then
  extend bert jax-torch transformers
fi
if [ "$*" = --samplers ]; then
  extend nutpie jax-torch nutpie
  extend tfp tensorflow --no-deps tensorflow-probability 'tf-keras==2.19.*' cloudpickle decorator dm-tree attrs
fi
dpkg -s dataset-fashion-mnist >/dev/null 2>&1 ||
  { apt-get update -q && apt-get install -y -q dataset-fashion-mnist; }
