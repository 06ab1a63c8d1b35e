"""PyMC models from the call to the result, beside nutpie on numba and CmdStan."""

from statistics import median

from bench.runner import peers, tables
from bench.runner.benchmark import Benchmark, Rows, Run
from bench.runner.workers import Worker

SAMPLERS = "bench.workloads.pymc_samplers"
STAN_PROGRAMS = [file.stem for file in (peers.ROOT / "bench/workloads/stan").glob("*.stan")]
OTHER_MODELS = """robust counts softmax item_response mixture lkj covariance latent_process
    hilbert_process censored truncated zero_inflated volatility arma smoothing kalman""".split()
DRAWS_TO_WARM_CACHES = 20


def once(server: Worker, *arguments) -> tuple[float, float]:
    """The call's seconds, and effective samples a second, in a fresh process with the imports."""
    with server.fork() as worker:
        return worker.call(f"{SAMPLERS}:measure", *arguments)


def measure(run: Run):
    with run.worker() as server:
        server.call(f"{SAMPLERS}:load", run.peers)
        for name in run.cases:
            rivals = [peer for peer in run.peers if peer != "cmdstan" or name in STAN_PROGRAMS]
            for peer in rivals:
                once(server, name, peer, DRAWS_TO_WARM_CACHES, 0)
            engines = ["steppe", *rivals]
            rounds = [
                {engine: once(server, name, engine, run.options.draws, seed) for engine in engines}
                for seed in range(1, run.rounds + 1)
            ]
            call, rate = ({e: median(x[e][i] for x in rounds) for e in engines} for i in (0, 1))
            for peer in rivals or [None]:
                figures = {"call, s": call["steppe"], "ESS/s": rate["steppe"], "peer": peer}
                if peer:
                    figures["call lead"] = call[peer] / call["steppe"]
                    figures["ESS/s lead"] = rate["steppe"] / rate[peer]
                yield name + f" beside {peer}" * bool(peer), figures


def report(rows: Rows) -> str:
    def leads(model: str, peer: str) -> list[str]:
        row = rows.get(f"{model} beside {peer}", {})
        return [tables.times(row.get(key)) for key in ("call lead", "ESS/s lead")]

    calls = {name.split()[0]: row["call, s"] for name, row in rows.items()}
    lines = ([f"`{x}`", s, *leads(x, "nutpie"), *leads(x, "cmdstan")] for x, s in calls.items())
    headings = ["Model", "steppe's call, s", "Lead over nutpie: call", "ESS/s"]
    return tables.table([*headings, "Over CmdStan: call", "ESS/s"], lines)


def headline(rows: Rows) -> tuple[str, str]:
    leads = tables.leads({n: x for n, x in rows.items() if x["peer"] == "nutpie"}, "call lead")
    _, least, most = tables.spread(leads)
    return "PyMC models from call to result, beside nutpie on numba", f"{least} to {most}"


BENCHMARK = Benchmark(
    measure,
    report,
    cases=sorted(STAN_PROGRAMS),
    other_cases="|".join(OTHER_MODELS),
    peers=["nutpie", "cmdstan"],
    rounds=1,
    options={"draws": (1000, "and as many for warm-up")},
    environment=peers.PYMC,
    needs=["pymc"],
    headline=headline,
)
