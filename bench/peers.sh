#!/bin/sh
# Installs the peers and the data set that compare.py needs, once; about a minute.
# With --newest, also installs or upgrades the peers' newest PyPI releases, which take several GB.
# With --bert, also installs transformers, for bert_check.py.
set -eu
peers=${STEPPE_PEERS:-$HOME/.cache/steppe-peers}
case "$*" in
  "" | --newest | --bert) ;;
  *) echo "usage: $0 [--newest | --bert]" >&2; exit 2 ;;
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

create jax-torch 'jaxlib=*=cpu*' jax 'pytorch=*=cpu_mkl*' numpyro pandas
create tensorflow 'tensorflow=*=cpu*' pandas
if [ "$*" = --newest ]; then
  newest jax-torch jax torch
  newest tensorflow tensorflow
fi
if [ "$*" = --bert ]; then
  [ -x "$peers/bert/bin/python" ] ||
    "$peers/jax-torch/bin/python" -m venv --system-site-packages "$peers/bert"
  "$peers/bert/bin/python" -m pip install -q transformers
fi
dpkg -s dataset-fashion-mnist >/dev/null 2>&1 ||
  { apt-get update -q && apt-get install -y -q dataset-fashion-mnist; }
