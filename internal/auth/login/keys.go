package login

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/netip"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/go-jose/go-jose/v4"
	"go.uber.org/zap"

	"github.com/quiremq/quire/internal/textfile"
)

const (
	// Keys are read again when they are keysLifetime old, so that a withdrawn one stops counting. A token
	// with an unknown key has them read sooner, but anyone can send one, so not within keysRest.
	keysLifetime = 5 * time.Minute
	keysRest     = 2 * time.Second

	fetchTimeout     = 5 * time.Second
	maxDocumentBytes = 1 << 20
	maxRedirects     = 5
)

var errUnknownKey = errors.New("the token is signed with none of the issuer's keys")

// urlQuery may hold a token or a signature, which must not reach the log, and from there a debug bundle.
var urlQuery = regexp.MustCompile(`(://[^\s"?]*)\?[^\s"]*`)

// keySet is an issuer's public keys. While they cannot be read, the last ones stay in force.
type keySet struct {
	config IssuerConfig
	client *http.Client
	// lifetime is keysRest for a file, which is cheap to read.
	lifetime time.Duration
	// reading has room for the one login that reads the keys.
	reading chan struct{}
	current atomic.Pointer[knownKeys]
}

type knownKeys struct {
	keys []jose.JSONWebKey
	// tried is when the last reading ended, and failure what went wrong in it.
	tried   time.Time
	failure error
}

func newKeySet(config IssuerConfig) (*keySet, error) {
	config.Log = cmp.Or(config.Log, zap.NewNop())
	transport := http.DefaultTransport.(*http.Transport).Clone()
	transport.DisableKeepAlives = true
	s := &keySet{config: config, lifetime: keysLifetime, reading: make(chan struct{}, 1), client: &http.Client{
		Transport: transport,
		CheckRedirect: func(next *http.Request, before []*http.Request) error {
			if len(before) > maxRedirects {
				return errors.New("too many redirects")
			}
			return checkLink(before[len(before)-1].URL.String(), next.URL.String())
		},
	}}
	s.current.Store(new(knownKeys))
	if config.Keys == "" || isURL(config.Keys) {
		return s, checkURL(cmp.Or(config.Keys, config.Issuer))
	}
	s.lifetime = keysRest
	keys, err := s.read(context.Background())
	s.current.Store(&knownKeys{keys: keys, tried: time.Now()})
	return s, err
}

// checkURL refuses an address from which someone on the way could serve keys of their own.
func checkURL(address string) error {
	parsed, err := url.Parse(address)
	if err != nil || parsed.Host == "" {
		return errors.New("the address of the issuer's keys is not a URL")
	}
	if parsed.User != nil {
		return errors.New("the address of the issuer's keys holds a login, which would reach the log: public keys need none")
	}
	ip, _ := netip.ParseAddr(parsed.Hostname())
	if parsed.Scheme != "https" && (parsed.Scheme != "http" || !ip.IsLoopback() && parsed.Hostname() != "localhost") {
		return fmt.Errorf("keys cannot be trusted from %s://%s: use https", parsed.Scheme, parsed.Host)
	}
	return nil
}

// checkLink is checkURL for an address that another has led to. Only one on loopback may lead to plain HTTP.
func checkLink(from, to string) error {
	if isHTTPS := func(address string) bool { return strings.HasPrefix(strings.ToLower(address), "https:") }; isHTTPS(from) && !isHTTPS(to) {
		return errors.New("the issuer leads from https to an address without it")
	}
	return checkURL(to)
}

func isURL(place string) bool { return strings.Contains(place, "://") }

// find returns nil if one of the issuer's keys has signed a token.
func (s *keySet) find(ctx context.Context, signed func(jose.JSONWebKey) bool) error {
	known := s.current.Load()
	switch found, age := slices.ContainsFunc(known.keys, signed), time.Since(known.tried); {
	case found && age < s.lifetime:
		return nil
	case found && len(s.reading) > 0:
		return nil // An issuer that hangs holds up one login.
	case !found && age < keysRest:
		return cmp.Or(known.failure, errUnknownKey)
	}
	if err := s.refresh(ctx, known); err != nil {
		return err
	}
	if known = s.current.Load(); !slices.ContainsFunc(known.keys, signed) {
		return cmp.Or(known.failure, errUnknownKey)
	}
	return nil
}

// refresh reads the keys, unless another login has since known was current.
func (s *keySet) refresh(ctx context.Context, known *knownKeys) error {
	select {
	case s.reading <- struct{}{}:
		defer func() { <-s.reading }()
	case <-ctx.Done():
		return ctx.Err()
	}
	if s.current.Load() == known {
		// Others wait for this, so it goes on if our client leaves.
		keys, err := s.read(context.WithoutCancel(ctx))
		if err != nil {
			keys, err = known.keys, errors.New(urlQuery.ReplaceAllString(err.Error(), "$1?hidden"))
			s.config.Log.Warn("cannot read the keys that tokens are signed with", zap.Int("keys_kept", len(keys)), zap.Error(err))
		}
		s.current.Store(&knownKeys{keys: keys, tried: time.Now(), failure: err})
	}
	return nil
}

func (s *keySet) read(ctx context.Context) (keys []jose.JSONWebKey, err error) {
	ctx, cancel := context.WithTimeout(ctx, fetchTimeout)
	defer cancel()
	place := s.config.Keys
	if place == "" {
		var discovered struct {
			Issuer string `json:"issuer"`
			Keys   string `json:"jwks_uri"`
		}
		if err := s.decode(ctx, strings.TrimSuffix(s.config.Issuer, "/")+"/.well-known/openid-configuration", &discovered); err != nil {
			return nil, err
		}
		if discovered.Issuer != s.config.Issuer {
			return nil, fmt.Errorf("the issuer calls itself %q", discovered.Issuer)
		}
		if err := checkLink(s.config.Issuer, discovered.Keys); err != nil {
			return nil, err
		}
		place = discovered.Keys
	}
	var set struct {
		Keys []json.RawMessage `json:"keys"`
	}
	if err := s.decode(ctx, place, &set); err != nil {
		return nil, err
	}
	// A set may hold kinds of key that we do not know (RFC 7517).
	why := errors.New(`a JWK set is {"keys": [...]}, without private keys`)
	for _, raw := range set.Keys {
		var key jose.JSONWebKey
		if err := key.UnmarshalJSON(raw); err != nil {
			why = err
		} else if key.Use != "enc" && key.IsPublic() {
			keys = append(keys, key)
		}
	}
	if len(keys) == 0 {
		return nil, fmt.Errorf("%s holds no public key for signatures: %w", place, why)
	}
	return keys, nil
}

func (s *keySet) decode(ctx context.Context, place string, into any) error {
	text, err := s.load(ctx, place)
	if err != nil {
		return err
	}
	if err := json.Unmarshal(text, into); err != nil {
		return fmt.Errorf("reading JSON from %s: %w", place, err)
	}
	return nil
}

func (s *keySet) load(ctx context.Context, place string) ([]byte, error) {
	if !isURL(place) {
		return textfile.Read(place)
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, place, nil)
	if err != nil {
		return nil, err
	}
	response, err := s.client.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("%s answers %s", place, response.Status)
	}
	text, err := io.ReadAll(http.MaxBytesReader(nil, response.Body, maxDocumentBytes))
	if err != nil {
		return nil, fmt.Errorf("reading up to %d bytes from %s: %w", maxDocumentBytes, place, err)
	}
	return text, nil
}
