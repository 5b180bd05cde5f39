"""TCP packet by packet, through hosts' interfaces and drop-tail queues. No constant is fitted.

`transport` and `engine` are Python. The rest is compiled into one function, `loop.advance`, over `tables`.
"""
