"""A 3:1 UDP incast in Mininet, with PFC and then without: sudo python mininet_incast.py

Only the switch and link classes are ours. A scenario can take the topology from here too:

    topology: {mininet: {custom: mininet_incast.py, topo: "incast,senders=7,bw=100000"}}
"""

from functools import partial

from mininet.net import Mininet
from mininet.topo import Topo

from testbed.mininet import FabricLink, FabricSwitch, counters


class Incast(Topo):
    def build(self, senders: int = 3, bw: float = 10) -> None:
        switch = self.addSwitch("s1")
        for number in range(1, senders + 2):
            self.addLink(self.addHost(f"h{number}"), switch, bw=bw)


topos = {"incast": Incast}


def incast(flow_control: str) -> None:
    switch = partial(FabricSwitch, buffer="500KB", flow_control=flow_control)
    net = Mininet(Incast(), switch, link=FabricLink, controller=None, ipBase="198.18.0.0/24")
    try:
        net.start()
        *senders, receiver = net.hosts
        receiver.cmd("iperf --server --udp &")
        net.pingAll()
        # A ToS of 2 says that the packets can be marked.
        send = ["iperf", "--client", receiver.IP(), "--udp", "-b", "9M", "-t", "1", "--tos", "2"]
        for client in [sender.popen(send) for sender in senders]:
            client.communicate()
        totals = counters(net)["totals"]
        print(flow_control, {key: totals[key] for key in ("drops", "pause_frames", "ecn_marks")})
    finally:
        net.stop()


if __name__ == "__main__":
    incast("pfc")
    incast("none")
