"""How large input may be. docs/scenario.md has the same table, and a test compares the two."""

SCENARIO_BYTES = 2_000_000
SCENARIO_VALUES = 200_000  # also with its aliases written out
SCENARIO_CHARACTERS = 20_000_000  # with its aliases written out
NESTING = 32
VENDOR_TEXT_BYTES = 8_000_000
TOPOLOGY_BYTES = 64_000_000  # a cabling file
FOLDER_FILES = 100_000
ROWS_BYTES = 250_000_000  # a matrix, or a distribution
ROW_CHARACTERS = 10_000
RESULTS_BYTES = 4_000_000_000  # room for FLOWS

HOSTS = 100_000
SWITCHES = 10_000  # The search for routes may visit each pair of them.
LINKS = 400_000
HOSTS_IN_A_LIST = 1_000_000  # One may be there many times.
FLOWS = 4_000_000
QUEUE_PAIRS = 8_000_000
SWEEP_RUNS = 10_000
SWEEP_FILES = 1_000
SWEEP_BYTES = 64_000_000  # They travel with every run.

# A lab has 4,096 addresses. Each host costs a namespace, and on `kernel` each switch too.
HYBRID_HOSTS = 4094
KERNEL_NODES = 1024
KERNEL_LINKS = 4096
LIVE_FLOWS = 10_000
SIM_PROGRAM_NICS = 1000  # A Linux bridge joins them, and has 1,024 ports.
KEPT_HOSTS = 256  # in a lab that stays up, where each is real and may have an RDMA device

# The compiled engine keeps picoseconds and bytes in 64 bits.
SLOWEST_BPS = 10**3  # of a link
FASTEST_BPS = 10**15  # The shortest frame takes about a picosecond.
DELAY_PS = 10 * 10**12
CABLE_MM = 10**12
BUFFER_BYTES = 10**9  # tc, too, counts a queue in 32 bits.
