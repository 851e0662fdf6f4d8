package rpc

import (
	"fmt"
	"io"
	"math"
	"time"
)

// The handshake. Both ends first send a preamble, the same in every version:
//
//	"QUIRE" | version (1) | protection (1)
//
// With a secret, TLS follows and covers the rest. With certificates, the port and
// then the dialer send a proof of the secret (64). The dialer says what it wants,
// and the port answers:
//
//	hello:  channel (1) | cluster id (text) | recipient (text)
//	answer: verdict (1) | the port's cluster id (text)
//
// A text is its length in one byte and then its bytes.
const (
	magic = "QUIRE"
	// A version covers the rest of the handshake and what every channel carries.
	// Each end sends its newest, and both speak the lower.
	oldestVersion = 1
	newestVersion = 1

	handshakeTimeout = 5 * time.Second
)

type verdict uint8

const (
	admitted verdict = iota + 1
	wrongCluster
	noRecipient
)

type hello struct {
	channel            Channel
	cluster, recipient string
}

// refusal returns nil if the verdict admits h to a port of the given cluster.
func (h hello) refusal(v verdict, cluster string) error {
	switch v {
	case admitted:
		return nil
	case wrongCluster:
		return fmt.Errorf("%w: the caller to %q, the port to %q", ErrWrongCluster, h.cluster, cluster)
	case noRecipient:
		return fmt.Errorf("%w: nothing takes %s traffic for %q", ErrNoRecipient, h.channel, h.recipient)
	}
	return fmt.Errorf("%w: it answered with verdict %d", ErrProtocol, v)
}

// greet is the dialer's half of the handshake.
func (c *conn) greet(own credentials, host string, h hello) error {
	if max(len(h.cluster), len(h.recipient)) > math.MaxUint8 {
		return fmt.Errorf("a cluster id or recipient is longer than %d bytes", math.MaxUint8)
	}
	if err := c.secure(own, dialing, host); err != nil {
		return err
	}
	if c.wire == nil && !isLoopback(c.RemoteAddr()) {
		return ErrNeedsSecret
	}
	if _, err := c.Write(appendText(appendText([]byte{byte(h.channel)}, h.cluster), h.recipient)); err != nil {
		return err
	}
	var cluster string
	v, err := readMessage(c, &cluster)
	if err != nil {
		return err
	}
	return h.refusal(verdict(v), cluster)
}

// receive is the port's half of the handshake, up to its answer.
func (c *conn) receive(own credentials) (hello, error) {
	var h hello
	if err := c.secure(own, accepting, ""); err != nil {
		return h, err
	}
	channel, err := readMessage(c, &h.cluster, &h.recipient)
	h.channel = Channel(channel)
	return h, err
}

func (c *conn) answer(v verdict, cluster string) error {
	_, err := c.Write(appendText([]byte{byte(v)}, cluster))
	return err
}

// exchangePreambles lets each end say for itself why the two do not fit.
func exchangePreambles(peer io.ReadWriter, offer protection) (agreed protection, err error) {
	ours := append([]byte(magic), newestVersion, byte(offer))
	if _, err := peer.Write(ours); err != nil {
		return 0, err
	}
	theirs := make([]byte, len(ours))
	if _, err := io.ReadFull(peer, theirs); err != nil {
		return 0, fmt.Errorf("no greeting from a cluster port: %w", err)
	}
	switch version := theirs[len(magic)]; {
	case string(theirs[:len(magic)]) != magic:
		return 0, fmt.Errorf("%w: it is not Quire, or not its cluster port", ErrProtocol)
	case version < oldestVersion:
		return 0, fmt.Errorf("%w: it speaks version %d, and this node none below %d", ErrProtocol, version, oldestVersion)
	}
	return agree(offer, protection(theirs[len(magic)+1]))
}

func appendText(b []byte, text string) []byte {
	return append(append(b, byte(len(text))), text...)
}

// readMessage reads a leading byte and texts, and nothing of what follows them.
func readMessage(r io.Reader, texts ...*string) (lead byte, err error) {
	b := make([]byte, math.MaxUint8)
	if _, err := io.ReadFull(r, b[:1]); err != nil {
		return 0, err
	}
	lead = b[0]
	for _, text := range texts {
		if _, err := io.ReadFull(r, b[:1]); err != nil {
			return 0, err
		}
		body := b[:b[0]]
		if _, err := io.ReadFull(r, body); err != nil {
			return 0, err
		}
		*text = string(body)
	}
	return lead, nil
}
