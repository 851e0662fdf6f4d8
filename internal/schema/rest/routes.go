// Package rest serves the schema registry with the REST API of Confluent's. A
// handler translates and delegates: the registry authorizes and decides.
package rest

import (
	"net/http"
	"strings"

	"github.com/quiremq/quire/internal/schema"
	"github.com/quiremq/quire/internal/web"
)

// maxBodyBytes has room for the largest schema with every other byte escaped.
const maxBodyBytes = 4 * schema.MaxTextBytes

// handler returns what is sent as JSON, unless it is a document.
type handler func(*call) (any, error)

var routes = map[string]handler{
	"GET /{$}":      constant(struct{}{}),
	"GET /contexts": constant([]string{"."}),

	"GET /schemas":                   listSchemas,
	"GET /schemas/types":             constant([]string{"JSON", "PROTOBUF", "AVRO"}),
	"GET /schemas/ids/{id}":          schemaByID,
	"GET /schemas/ids/{id}/schema":   textByID,
	"GET /schemas/ids/{id}/subjects": subjectsByID,
	"GET /schemas/ids/{id}/versions": versionsByID,
	"GET /schemas/guids/{guid}":      schemaByGUID,
	"GET /schemas/guids/{guid}/ids":  idsByGUID,

	"GET /subjects":                    listSubjects,
	"POST /subjects/{subject}":         lookUp,
	"DELETE /subjects/{subject}":       deleteSubject,
	"GET /subjects/{subject}/metadata": latestWithMetadata,

	"GET /subjects/{subject}/versions":                        listVersions,
	"POST /subjects/{subject}/versions":                       register,
	"GET /subjects/{subject}/versions/{version}":              getVersion,
	"DELETE /subjects/{subject}/versions/{version}":           deleteVersion,
	"GET /subjects/{subject}/versions/{version}/schema":       textOfVersion,
	"GET /subjects/{subject}/versions/{version}/referencedby": referencedBy,

	"POST /compatibility/subjects/{subject}/versions":           checkCompatibility,
	"POST /compatibility/subjects/{subject}/versions/{version}": checkCompatibility,

	"GET /config":              getConfig,
	"PUT /config":              putConfig,
	"DELETE /config":           deleteConfig,
	"GET /config/{subject}":    getConfig,
	"PUT /config/{subject}":    putConfig,
	"DELETE /config/{subject}": deleteConfig,

	"GET /mode":              getMode,
	"PUT /mode":              putMode,
	"DELETE /mode":           deleteMode,
	"GET /mode/{subject}":    getMode,
	"PUT /mode/{subject}":    putMode,
	"DELETE /mode/{subject}": deleteMode,
}

// Mount adds the routes to a server.
func Mount(server *web.Server, registry *schema.Registry) {
	for pattern, handle := range routes {
		rule := web.ByHandler().WithBody(maxBodyBytes)
		if !strings.HasPrefix(pattern, http.MethodGet) {
			// These wait to parse, or for the changes before them. Consumers must get their schemas meanwhile.
			rule = rule.Queuing()
		}
		server.Handle(pattern, rule, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			serve(w, r, registry, handle)
		}))
	}
}

func constant[T any](answer T) handler {
	return func(*call) (any, error) { return answer, nil }
}
