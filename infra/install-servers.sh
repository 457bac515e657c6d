#!/usr/bin/env bash
# Installs the real servers of the tests and of `make stack` into .tools. One that is on PATH is used as it is.
# What cannot be installed is named, and the tests that need it skip.
set -uo pipefail
cd "$(dirname "$0")/.."
PATH=$PATH:$PWD/.tools/bin:$PWD/.tools/conda/bin

# The program may have a name of its own, so that two versions can stand side by side.
from_go() {
    local program=$1 module=$2 built
    command -v "$program" >/dev/null && return
    echo "Building $program into .tools/bin (once)" >&2
    mkdir -p .tools/bin
    built=$(mktemp -d "$PWD/.tools/build.XXXXXX") || return
    { GOBIN=$built go install "$module" && mv "$built"/* ".tools/bin/$program"; } ||
        echo "$program is missing. Install Go and run this again, or put a release of $module on PATH as $program." >&2
    rm -rf "$built"
}

from_conda_forge() {
    local program=$1 package=$2 verb=create
    command -v "$program" >/dev/null && return
    echo "Installing $package into .tools/conda (once)" >&2
    [[ -d .tools/conda/conda-meta ]] && verb=install
    micromamba $verb --quiet --yes --prefix "$PWD/.tools/conda" --override-channels --channel conda-forge "$package" ||
        echo "$program is missing. Install micromamba and run this again, or put $program (from $package) on PATH." >&2
}

from_go nats-server github.com/nats-io/nats-server/v2@v2.15.3
# A batch of direct gets can deadlock this version, and a test shows that probes do not.
from_go nats-server-2.12.1 github.com/nats-io/nats-server/v2@v2.12.1
from_go nats github.com/nats-io/natscli/nats@v0.5.0
from_go nats-streaming-server github.com/nats-io/nats-streaming-server@v0.25.6
from_go prometheus-nats-exporter github.com/nats-io/prometheus-nats-exporter@v0.20.2
from_conda_forge weed seaweedfs=4.18
from_conda_forge mailpit mailpit
from_conda_forge jq jq
from_conda_forge helm kubernetes-helm
from_conda_forge kube-apiserver kubernetes-server
from_conda_forge etcd etcd
