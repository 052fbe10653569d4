// Package api holds the JSON types of covey's public API, version 1. docs/api.md lists the routes.
//
// The types, with their comments and tags, are the source of node/server/openapi.json.
// After a change, run `go test ./node/server -update`.
package api

import (
	"net/http"
	"path/filepath"

	"github.com/covey-sched/covey/sched/model"
)

const (
	// DefaultPort carries everything, over TCP and UDP.
	DefaultPort = "7420"
	// RequestIDHeader names a request, so that sending it again acts once.
	RequestIDHeader = "Idempotency-Key"
	// TarType is the media type of a job's files.
	TarType = "application/x-tar"
	// BackupComment is in the gzip header of a backup.
	BackupComment = "covey backup"
)

// Socket returns where the node of a data folder listens for local clients.
func Socket(dataDir string) string { return filepath.Join(dataDir, "covey.sock") }

// Failure is the body of every response that is not a success.
type Failure struct {
	Error *model.Error `json:"error"`
}

// Empty is the body of a success that has nothing to say.
type Empty struct{}

// Status returns the HTTP status that goes with an error code.
func Status(code model.Code) int {
	switch code {
	case model.Invalid:
		return http.StatusBadRequest
	case model.Unauthenticated:
		return http.StatusUnauthorized
	case model.Forbidden:
		return http.StatusForbidden
	case model.NotFound:
		return http.StatusNotFound
	case model.Conflict, model.NewerFormat:
		return http.StatusConflict
	case model.TooLarge:
		return http.StatusRequestEntityTooLarge
	case model.NotLeader, model.Unavailable:
		return http.StatusServiceUnavailable
	default:
		return http.StatusInternalServerError
	}
}
