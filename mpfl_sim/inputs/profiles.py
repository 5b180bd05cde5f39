"""Named kinds of access link. The values are round, typical ones chosen by the project, not measurements."""

from dataclasses import dataclass

from mpfl_sim.base.units import BitRate, Seconds


@dataclass(frozen=True)
class Profile:
    latency: Seconds  # one way
    uplink: BitRate
    downlink: BitRate


PROFILES: dict[str, Profile] = {
    name: Profile(Seconds.parse(latency), BitRate.parse(uplink), BitRate.parse(downlink))
    for name, latency, uplink, downlink in [
        ("datacenter", "0.25 ms", "10 Gbit/s", "10 Gbit/s"),
        ("fibre", "5 ms", "300 Mbit/s", "300 Mbit/s"),
        ("cable", "10 ms", "20 Mbit/s", "200 Mbit/s"),
        ("dsl", "15 ms", "5 Mbit/s", "25 Mbit/s"),
        ("wifi", "10 ms", "50 Mbit/s", "100 Mbit/s"),
        ("4g", "25 ms", "10 Mbit/s", "30 Mbit/s"),
        ("5g", "12 ms", "30 Mbit/s", "200 Mbit/s"),
        ("leo-satellite", "22 ms", "10 Mbit/s", "100 Mbit/s"),
        ("geo-satellite", "300 ms", "3 Mbit/s", "25 Mbit/s"),  # light alone takes 239 ms for 35,786 km up and down
    ]
}
