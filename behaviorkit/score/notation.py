"""How figures are written, in the terminal and in a report."""

from collections.abc import Mapping

from behaviorkit.run.results import Estimate, Provenance, Resampled

CALIBRATION = "Chance alone raises the calibration error, so it has no interval."
_HASHES = {
    None: "",
    "match": " Its .jsonl.gz files have the hashes of the published ones.",
    "differ": " Its files do not have the hashes of the published ones.",
    "unknown": " No hashes are known of this config's published files.",
}


def number(value: float, sign: str = "") -> str:
    return format(value, f"{sign},.{3 if abs(value) < 100 else 1}f")


def interval(estimate: Estimate, sign: str = "") -> str:
    if estimate["low"] is None or estimate["high"] is None:
        return "no interval"
    return f"{number(estimate['low'], sign)} to {number(estimate['high'], sign)}"


def with_interval(estimate: Estimate, sign: str = "") -> str:
    return f"{number(estimate['value'], sign)} ({interval(estimate, sign)})"


def share(count: float, rows: int) -> str:
    """A share of the rows, rounded down so that 100% means all of them."""
    return f"{count * 1000 // rows / 10:.1f}%"


def printable(text: str) -> str:
    """The text on one line and without control characters, which XML and LaTeX cannot hold."""
    return "".join(character if character.isprintable() else "?" for character in " ".join(text.split()))


def metric_name(name: str) -> str:
    return " ".join(word.upper() if word in ("mae", "ae", "f1") else word for word in name.split("_"))


def interface_name(name: str) -> str:
    return name.replace("nohistory", "no history").capitalize()


def counts(counted: Mapping[str, int]) -> str:
    return ", ".join(f"{count:,} {name.replace('_', ' ')}" for name, count in counted.items() if count)


def setup(result: Provenance) -> str:
    """What made the answers and, for a task that can have one, the threshold."""
    text = f"Method: {result['name']}. " if result["name"] else ""
    text += f"Model: {result['model'] or 'not given'}. Prompt: {result['prompt'] or 'not given'}."
    if result["repeat"] is not None:
        text += f" Repeat: {result['repeat']}."
    if result["control"]:
        text += f" Control: {result['control']}."
    if "threshold" in result:
        threshold = result["threshold"]
        text += f" Threshold: {'not given, as no probability was used' if threshold is None else threshold}."
    return text


def data(result: Provenance) -> str:
    source = result["data"]
    revision = f" at {source['revision'][:8]}" if source["revision"] else ""
    hashes = _HASHES[source["published_hashes"]]
    return f"Data: {source['name']}{revision} ({source['origin']}; fingerprint {source['fingerprint']}).{hashes}"


def resampling(result: Resampled) -> str:
    how = result["bootstrap"]
    return f"95% intervals from {how['resamples']:,} resamples by {how['by']} ({how['clusters']:,} distinct)."
