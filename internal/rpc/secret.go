package rpc

import (
	"bytes"
	"crypto/ed25519"
	"crypto/pbkdf2"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math/big"
	"os"

	"github.com/quiremq/quire/internal/durable"
)

const (
	maxSecretBytes = 4096
	// Whoever reaches the port sees the public key, and can test guesses against
	// it at leisure. Stretching slows that down; only a long secret rules it out.
	strongSecretBytes = 16
	keyRounds         = 1 << 15
	keySalt           = "quire cluster key 1"
)

var errOtherSecret = fmt.Errorf("%w: their secrets differ; give every node the same --cluster-secret-file", ErrSecret)

// ReadSecret returns the contents of a file without the white space around them.
func ReadSecret(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, fmt.Errorf("cannot read the cluster secret: %w", err)
	}
	defer file.Close() //nolint:errcheck // It was only read.
	secret, err := io.ReadAll(io.LimitReader(file, maxSecretBytes+1))
	if err != nil {
		return nil, fmt.Errorf("cannot read the cluster secret: %w", err)
	}
	if len(secret) > maxSecretBytes {
		return nil, fmt.Errorf("%s is too large for a cluster secret: the limit is %d bytes", path, maxSecretBytes)
	}
	if secret = bytes.TrimSpace(secret); len(secret) == 0 {
		return nil, fmt.Errorf("the cluster secret in %s is empty: remove the file, and make one with `quire secret FILE`", path)
	}
	return secret, nil
}

// EnsureSecret writes a random secret to path, unless one is there already.
func EnsureSecret(path string) (made bool, err error) {
	if _, err := ReadSecret(path); !errors.Is(err, fs.ErrNotExist) {
		return false, err
	}
	err = durable.Replace(path, func(draft string) error { return os.WriteFile(draft, []byte(rand.Text()+"\n"), 0o600) })
	if err != nil {
		return false, fmt.Errorf("cannot write the cluster secret: %w", err)
	}
	return true, nil
}

// pinnedTLS returns the configuration of both ends, or nil without a secret.
// All holders of a secret derive the same key pair and accept no other. TLS has
// each end sign the handshake with that key, which is the proof.
func pinnedTLS(secret []byte) (*tls.Config, error) {
	if len(secret) == 0 {
		return nil, nil
	}
	seed, err := pbkdf2.Key(sha256.New, string(secret), []byte(keySalt), keyRounds, ed25519.SeedSize)
	if err != nil {
		return nil, fmt.Errorf("deriving the cluster key: %w", err)
	}
	private := ed25519.NewKeyFromSeed(seed)
	public := private.Public().(ed25519.PublicKey)
	// The certificate only carries the key. It has no name and no dates to check.
	template := &x509.Certificate{SerialNumber: big.NewInt(1)}
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	if err != nil {
		return nil, fmt.Errorf("deriving the cluster key: %w", err)
	}
	return &tls.Config{
		MinVersion:                  tls.VersionTLS13,
		Certificates:                []tls.Certificate{{Certificate: [][]byte{certificate}, PrivateKey: private}},
		ClientAuth:                  tls.RequireAnyClientCert,
		InsecureSkipVerify:          true, // The pin below takes the place of a chain.
		SessionTicketsDisabled:      true,
		DynamicRecordSizingDisabled: true,
		VerifyConnection: func(state tls.ConnectionState) error {
			if len(state.PeerCertificates) == 0 || !public.Equal(state.PeerCertificates[0].PublicKey) {
				return errOtherSecret
			}
			return nil
		},
	}, nil
}
