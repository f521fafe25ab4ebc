"""What NVIDIA's one-line RoCE set-up expands to, as Cumulus Linux 5.9 shows it."""

from testbed.configs.settings import ALL, Ecn, Pool, PortSettings
from testbed.model.errors import Location

ROCE_PRIORITY, CNP_PRIORITY = 3, 6
USUAL_ECN = Ecn(150_000, 1_500_000)


def with_roce(settings: PortSettings, mode: str, where: Location) -> PortSettings:
    data = [ROCE_PRIORITY]
    return (
        settings.changed(where, trust="dscp", class_of=(0, 0, 0, 3, 0, 0, 6, 0))
        .with_items("ecn", [0, *data], USUAL_ECN, where)
        .with_items("weights", [0, *data], 50, where)
        .with_items("strict", [CNP_PRIORITY], True, where)
        .with_items("pfc_sent", data, mode == "lossless", where)
        .with_items("pfc_obeyed", data, mode != "lossy", where)
    )


def roce_pools(lossy: str, roce: str) -> dict[str, Pool]:
    data = frozenset({ROCE_PRIORITY})
    return {lossy: Pool(0.5, "ingress", ALL - data), roce: Pool(0.5, "ingress", data)}
