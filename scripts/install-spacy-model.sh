#!/bin/sh
# Installs spaCy's English model for the given Python: from spaCy itself, else from conda-forge.
set -u
python=$1
model=en_core_web_sm

"$python" -c "import importlib.util, sys; sys.exit(not importlib.util.find_spec('$model'))" && exit
echo "Installing spaCy's $model"
"$python" -m spacy download "$model" >/dev/null 2>&1 && exit

packages=$("$python" -c "import sysconfig; print(sysconfig.get_path('purelib'))")
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
for conda in micromamba conda; do
    "$conda" create --yes --quiet --no-deps --prefix "$scratch/env" --override-channels \
        --channel conda-forge "spacy-model-$model" >/dev/null 2>&1 || continue
    find "$scratch/env" -type d -name "$model*" -prune -exec cp -R {} "$packages" \;
    [ -d "$packages/$model" ] && exit
done

echo "Could not install $model. Run '$python -m spacy download $model'," >&2
echo "or name the model's folder with SET=knowledge.parser=FOLDER." >&2
exit 1
