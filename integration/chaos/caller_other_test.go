//go:build !linux

package chaos_test

import "net"

// Here a partition affects only the connections that are made to a node, not those that it makes.
const canTellCallers = false

func socketOf(net.Conn) string { return "" }

func holds(int, string) bool { return false }
