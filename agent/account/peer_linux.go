package account

import (
	"errors"
	"net"

	"golang.org/x/sys/unix"
)

// PeerOf returns who is at the other end of a Unix socket, as the kernel knows it.
func PeerOf(conn net.Conn) (peer *unix.Ucred, err error) {
	raw, err := conn.(*net.UnixConn).SyscallConn()
	if err != nil {
		return nil, err
	}
	controlErr := raw.Control(func(fd uintptr) { peer, err = unix.GetsockoptUcred(int(fd), unix.SOL_SOCKET, unix.SO_PEERCRED) })
	return peer, errors.Join(err, controlErr)
}
