package server

import (
	_ "embed"

	"github.com/covey-sched/covey/node/service"
)

// openAPIDocument is written by `go test ./node/server -update`.
//
//go:embed openapi.json
var openAPIDocument []byte

func (s *Server) openAPI(r *request) error {
	if r.origin.Local == nil { // only the leader can check a token, and any read has it do so
		if _, err := opSettings.fetch(r.Context(), s, r.origin, service.None{}); err != nil {
			return err
		}
	}
	_, _ = r.out.Write(openAPIDocument) // a client that has left needs no error
	return nil
}
