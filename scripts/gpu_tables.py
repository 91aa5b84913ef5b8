"""A GPU's timings as Markdown: a summary of all jobs, and the details of each."""

from collections import Counter
from statistics import median

from gpu_timing import FORMS, Result
from markdown_table import markdown_table
from timing import Timing

# The least ratios to eager PyTorch and to PyTorch's best form.
TARGETS, USUAL_TARGET = {"cifar10_vgg16": (2.0, 1.2)}, (0.0, 1.0)
SHOWN_PEER_KERNELS, LONGEST_KERNEL_NAME = 20, 100


def best_peer(result: Result) -> Timing:
    return result.peers.get(result.best_form() or "", Timing())


def target(result: Result) -> str:
    over_eager, over_best = TARGETS.get(result.job.workload, USUAL_TARGET)
    text = f"{over_eager:g}x eager, {over_best:g}x best" if over_eager else f"{over_best:g}x best"
    ours, best, eager = result.tuned.median(), best_peer(result).median(), result.peers.get("eager", Timing())
    if not ours or not best:
        return text
    if ours < over_best * best or ours < over_eager * eager.median():
        return f"{text}: MISSED"
    return f"{text}: met" if all(peer.rates for peer in result.peers.values()) else f"{text}: met so far"


def speed_row(result: Result) -> list[str]:
    peers = [result.peers.get(form, Timing()) for form in FORMS]
    speeds = [timing.speed() for timing in [result.tuned, result.untuned, *peers]]
    ratios = [result.tuned.ratio(peers[0]), result.tuned.ratio(best_peer(result))]
    return [result.job.workload, result.job.precision, *speeds, *ratios, target(result)]


def load_row(result: Result) -> list[str]:
    timing, profile = result.tuned, result.profile
    starts = [f"{seconds:.1f}" for seconds in timing.start_seconds]
    shares = [
        f"{median(values):.0%}" if values else "-" for values in (timing.utilizations, timing.data_waits)
    ]
    memory = f"{timing.start['memory_bytes'] >> 20:,}" if timing.start else "-"
    counts = [str(len(profile[key])) if key in profile else "-" for key in ("kernels", "dropped")]
    return [result.job.workload, result.job.precision, *[*starts, "-", "-"][:2], *shares, memory, *counts]


def notes(result: Result) -> list[str]:
    """What went wrong, and what makes the comparison uneven."""
    named = {"trainer": result.tuned, "tune=off": result.untuned, **result.peers, **result.problems}
    by_reason: dict[str, list[str]] = {}
    for name, timing in named.items():
        if timing.problem:
            by_reason.setdefault(" ".join(timing.reason.split()), []).append(name)
    found = [f"{', '.join(names)}: {reason}" for reason, names in by_reason.items()]
    start = result.tuned.start
    if start and start["micro_batch"] < start["batch_size"]:
        found.append(f"a batch of {start['batch_size']} fits only in passes of {start['micro_batch']}")
    if start and start["precision"] != result.job.precision:
        found.append(f"trainer used {start['precision']}")
    return [f"- {result.name()}: {note}" for note in found]


def summary(results: list[Result]) -> list[str]:
    """Paragraphs."""
    speeds = ["workload", "precision", "trainer", "tune=off", *FORMS, "x eager", "x best", "target"]
    loads = ["workload", "precision", "first start s", "cached start s", "GPU busy", "data wait", "GPU MB"]
    paragraphs = [
        "## Speed",
        "Samples a second. A graph holds PyTorch's whole step, and `best` is its fastest form.",
        markdown_table(speeds, list(map(speed_row, results)), text_columns=2),
        markdown_table([*loads, "kernels", "dropped"], list(map(load_row, results)), text_columns=2),
        "\n".join(note for result in results for note in notes(result)),
    ]
    return list(filter(None, paragraphs))


def our_kernels(result: Result) -> list[str]:
    profile = result.profile
    kernels, dropped = profile["kernels"], profile["dropped"]
    by_ops: Counter[str] = Counter()
    rows = []
    for kernel in kernels:
        seconds = kernel["seconds"]
        by_ops[kernel["ops"]] += round(1e9 * seconds)
        rates = [
            f"{kernel[key] / seconds / 1e9:,.0f}" if kernel[key] and seconds else ""
            for key in ("flops", "bytes")
        ]
        names = [kernel[key] for key in ("layer", "ops", "algorithm")]
        rows.append([*names, str(kernel["branch"]), f"{1e6 * seconds:,.1f}", *rates])
    total = sum(by_ops.values())
    longest = ", ".join(f"{ops} {spent / (total or 1):.0%}" for ops, spent in by_ops.most_common(5))
    rate = result.tuned.median()
    step = f" In training, those samples take {1e3 * profile['samples'] / rate:.3f} ms." if rate else ""
    heads = ["layer", "ops", "input", "candidate", "reason"]
    return [
        f"One at a time, trainer's {len(kernels)} kernels take {total / 1e6:.3f} ms for {profile['samples']} "
        f"samples, and move {profile['moved_bytes'] / 2**20:,.0f} MB.{step} Weight gradients run on "
        f"{'a second' if profile['branched'] else 'the same'} stream. The largest shares: {longest}.",
        f"Candidates dropped: {len(dropped)}.",
        *([markdown_table(heads, [[each[key] for key in heads] for each in dropped], 5)] if dropped else []),
        markdown_table(
            ["layer", "ops", "algorithm", "branch", "µs", "GFLOP/s", "GB/s"], rows, text_columns=3
        ),
    ]


def peer_kernels(result: Result) -> list[str]:
    kernels = result.peer_kernels
    launches, seconds = (sum(kernel[key] for kernel in kernels) for key in ("launches", "seconds"))
    rows = [
        [
            f"`{each['name'][:LONGEST_KERNEL_NAME]}`",
            f"{each['launches']:.0f}",
            f"{1e6 * each['seconds']:,.1f}",
        ]
        for each in kernels[:SHOWN_PEER_KERNELS]
    ]
    return [
        f"PyTorch's best form, {result.best_form()}, has {launches:.0f} launches that take "
        f"{1e3 * seconds:.3f} ms. The longest:",
        markdown_table(["kernel", "launches", "µs"], rows, text_columns=1),
    ]


def details(result: Result) -> list[str]:
    """Paragraphs."""
    ours = our_kernels(result) if "kernels" in result.profile else []
    theirs = peer_kernels(result) if result.peer_kernels else []
    said = "\n".join(f"- trainer notes: {note}" for note in result.tuned.notes)
    paragraphs = list(filter(None, [said, *ours, *theirs]))
    return [f"## {result.name()}", *paragraphs] if paragraphs else []
