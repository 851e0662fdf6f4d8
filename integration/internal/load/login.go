package load

import (
	"crypto/tls"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl/plain"

	"github.com/quiremq/quire/integration/internal/harness"
)

// Login is how a client gets in. The zero value is for nodes without --auth.
type Login struct {
	User, Password string
	// With TLS a client logs in by SCRAM, and without it by PLAIN, which together cost the least.
	TLS *tls.Config
}

// Options are those of a Kafka client.
func (l Login) Options() []kgo.Opt {
	switch {
	case l.User == "":
		return nil
	case l.TLS == nil:
		return []kgo.Opt{kgo.SASL(plain.Auth{User: l.User, Pass: l.Password}.AsMechanism())}
	default:
		return []kgo.Opt{harness.Login(l.User, l.Password), kgo.DialTLSConfig(l.TLS)}
	}
}
