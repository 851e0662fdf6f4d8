package chaos_test

import (
	"encoding/binary"
	"fmt"
	"net"
	"os"

	"golang.org/x/sys/unix"
)

const canTellCallers = true

// socketOf returns how /proc names the far end of a loopback connection, or "".
// It asks sock_diag(7) for that one socket: /proc/net/tcp takes so long to read
// that handshakes would time out.
func socketOf(conn net.Conn) string {
	type socketID struct {
		SourcePort, TargetPort [2]byte
		Source, Target         [16]byte
		Interface              uint32
		Cookie                 uint64
	}
	far, near := conn.RemoteAddr().(*net.TCPAddr), conn.LocalAddr().(*net.TCPAddr)
	request := struct {
		unix.NlMsghdr
		Family, Protocol, _, _ uint8
		States                 uint32
		ID                     socketID
	}{Family: unix.AF_INET, Protocol: unix.IPPROTO_TCP, States: ^uint32(0), ID: socketID{Cookie: ^uint64(0)}}
	request.NlMsghdr = unix.NlMsghdr{Len: uint32(binary.Size(request)), Type: unix.SOCK_DIAG_BY_FAMILY, Flags: unix.NLM_F_REQUEST}
	binary.BigEndian.PutUint16(request.ID.SourcePort[:], uint16(far.Port))
	binary.BigEndian.PutUint16(request.ID.TargetPort[:], uint16(near.Port))
	copy(request.ID.Source[:], far.IP.To4())
	copy(request.ID.Target[:], near.IP.To4())

	fd, err := unix.Socket(unix.AF_NETLINK, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, unix.NETLINK_SOCK_DIAG)
	if err != nil {
		return ""
	}
	kernel := os.NewFile(uintptr(fd), "sock_diag")
	defer kernel.Close()
	var reply struct {
		unix.NlMsghdr
		_     [4]uint8
		_     socketID
		_     [4]uint32
		Inode uint32
	}
	if binary.Write(kernel, binary.NativeEndian, request) != nil {
		return ""
	}
	message := make([]byte, 1024)
	size, _ := kernel.Read(message)
	if _, err := binary.Decode(message[:size], binary.NativeEndian, &reply); err != nil || reply.Type != unix.SOCK_DIAG_BY_FAMILY || reply.Inode == 0 {
		return ""
	}
	return fmt.Sprintf("socket:[%d]", reply.Inode)
}

// holds reports whether a process has a socket open.
func holds(pid int, socket string) bool {
	dir := fmt.Sprintf("/proc/%d/fd/", pid)
	files, _ := os.ReadDir(dir) // The process may have just ended.
	for _, file := range files {
		if target, err := os.Readlink(dir + file.Name()); err == nil && target == socket {
			return true
		}
	}
	return false
}
