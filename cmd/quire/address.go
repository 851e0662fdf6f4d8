package main

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"regexp"
	"strings"
)

const defaultAPI = "127.0.0.1:8081"

// needlessBrackets are those around a host that is no IPv6 address. A node's own flags
// take them too, so that a template can write [HOST]:PORT for either IP version.
var needlessBrackets = regexp.MustCompile(`^(\w+://)\[([\w.-]+)\]`)

// apiAddress is the URL of a node's HTTP port.
type apiAddress struct {
	url.URL
	// bare says that it was given without a scheme.
	bare bool
}

// asGiven spells the address with a scheme only if it was given with one.
func (a *apiAddress) asGiven() string {
	if a.bare {
		return strings.TrimPrefix(a.String(), a.Scheme+"://")
	}
	return a.String()
}

func (a *apiAddress) isLoopback() bool {
	address, _ := netip.ParseAddr(a.Hostname()) // A name is no loopback address.
	return address.IsLoopback() || a.Hostname() == "localhost"
}

// UnmarshalText parses HOST:PORT, or a URL for a node behind a proxy.
func (a *apiAddress) UnmarshalText(text []byte) error {
	address := string(text)
	if strings.Contains(address, "@") {
		return errors.New("an address holds no login: give --user and --password-file")
	}
	if a.bare = !strings.Contains(address, "://"); a.bare {
		if _, _, err := net.SplitHostPort(address); err == nil {
			address = "http://" + address
		}
	}
	parsed, err := url.Parse(needlessBrackets.ReplaceAllString(address, "$1$2"))
	if err != nil || parsed.Hostname() == "" || parsed.Scheme != "http" && parsed.Scheme != "https" {
		return fmt.Errorf("%q is not an address: write HOST:PORT, such as 127.0.0.1:8081", text)
	}
	a.URL = *parsed
	return nil
}

// sameAddress tells HOST:PORT from http://HOST:PORT, as only the latter would take a login there unencrypted.
func sameAddress(a, b string) bool {
	var first, second apiAddress
	return first.UnmarshalText([]byte(a)) == nil && second.UnmarshalText([]byte(b)) == nil && first.asGiven() == second.asGiven()
}
