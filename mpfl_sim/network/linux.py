"""The constants of stock Linux's TCP that the `tcp` and `packet` transports share."""

SEGMENT_BYTES = 1448  # an MTU of 1500 B, less the IP and TCP headers with timestamps
HEADER_BYTES = 54  # those headers, and 2 B of framing
INITIAL_WINDOW = 10  # segments (RFC 6928)
LEAST_MARGIN_S = 0.2  # of the retransmission timeout over the round trip (tcp_rto_min_us)
LONGEST_TIMEOUT_S = 120.0  # tcp_rto_max_ms
SEND_BUFFER_BYTES = 4 << 20  # the most that tcp_wmem allows
# A writer that has filled the buffer is woken when a third of it is free, so this much is all that is sure to be there.
REFILL_BYTES = SEND_BUFFER_BYTES * 2 / 3
QUEUE_PACKETS = 1000  # a device's txqueuelen
BURST_SEGMENTS = 65536 // SEGMENT_BYTES  # gso_max_size
