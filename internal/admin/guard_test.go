package admin

import (
	"net/http"
	"net/http/httptest"
	"testing"
)

func TestOnlyToolsAndTheNodesOwnPagesGetThrough(t *testing.T) {
	for _, c := range []struct {
		name, host, origin, site string
		want                     int
	}{
		{"a tool", "quire.example:8081", "", "", http.StatusOK},
		{"its own page", "127.0.0.1:8081", "http://127.0.0.1:8081", "same-origin", http.StatusOK},
		{"its own page by IPv6", "[::1]:8081", "http://[::1]:8081", "same-origin", http.StatusOK},
		{"its own page as localhost", "localhost:8081", "http://localhost:8081", "", http.StatusOK},
		{"another site", "127.0.0.1:8081", "https://other.example", "cross-site", http.StatusForbidden},
		{"another site in an old browser", "127.0.0.1:8081", "https://other.example", "", http.StatusForbidden},
		{"another port", "localhost:8081", "http://localhost:3000", "same-site", http.StatusForbidden},
		{"a site whose name leads here", "other.example:8081", "http://other.example:8081", "same-origin", http.StatusForbidden},
	} {
		t.Run(c.name, func(t *testing.T) {
			request, reply := httptest.NewRequest(http.MethodPost, "/api/x", nil), httptest.NewRecorder()
			request.Host = c.host
			request.Header.Set("Origin", c.origin)
			request.Header.Set("Sec-Fetch-Site", c.site)
			guard(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {})).ServeHTTP(reply, request)
			if reply.Code != c.want {
				t.Fatalf("status %d, want %d", reply.Code, c.want)
			}
		})
	}
}
