"""Stands in for `python SCRIPT ...`: has the server fork it, passes on signals, and exits as it does.

It imports only what costs no time.
"""

import _signal
import _socket
import marshal
import os
import sys


def pass_on(number, _):
    try:  # noqa: SIM105
        server.send(bytes([number]))
    except OSError:  # it has just ended
        pass


if __name__ == "__main__":
    server = _socket.socket(_socket.AF_UNIX)
    server.connect(sys.argv[1])
    request = marshal.dumps((sys.argv[2:], dict(os.environ), os.getcwd()))  # noqa: PTH109
    streams = b"".join(number.to_bytes(4, sys.byteorder) for number in range(3))
    server.sendmsg([len(request).to_bytes(4)], [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, streams)])
    server.sendall(request)
    for number in (_signal.SIGINT, _signal.SIGTERM):
        _signal.signal(number, pass_on)
    try:
        code = server.recv(1)
    except OSError:
        code = b""
    os._exit(code[0] if code else 1)
