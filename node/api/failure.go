package api

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
)

// ReadFailure returns the error in a response, or nil if it is a success.
func ReadFailure(response *http.Response) error {
	if response.StatusCode == http.StatusOK || response.StatusCode == http.StatusSwitchingProtocols {
		return nil
	}
	var failure Failure
	if json.NewDecoder(io.LimitReader(response.Body, 1<<20)).Decode(&failure) != nil || failure.Error == nil {
		return fmt.Errorf("the answer was %q, which is not covey's", response.Status)
	}
	return failure.Error
}
