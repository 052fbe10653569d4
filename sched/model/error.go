package model

import (
	"errors"
	"fmt"
)

// Code classifies an error in a way that survives the network.
type Code string

// The error codes.
const (
	Invalid         Code = "invalid"
	Unauthenticated Code = "unauthenticated"
	Forbidden       Code = "forbidden"
	NotFound        Code = "not_found"
	Conflict        Code = "conflict"
	TooLarge        Code = "too_large"
	NewerFormat     Code = "newer_format"
	// NotLeader means that the outcome is unknown and a retry is safe.
	NotLeader Code = "not_leader"
	// Unavailable means that retries have been tried and did not help.
	Unavailable Code = "unavailable"
	Internal    Code = "internal"
)

// Error is a message for a person with a code for a program.
type Error struct {
	Code    Code   `json:"code"`
	Message string `json:"message"`
}

func (e *Error) Error() string { return e.Message }

// Errorf makes an Error.
func Errorf(code Code, format string, args ...any) error {
	return &Error{Code: code, Message: fmt.Sprintf(format, args...)}
}

// CodeOf returns the code in err's chain: Internal if it has none, and "" for nil.
func CodeOf(err error) Code {
	if err == nil {
		return ""
	}
	if coded, ok := errors.AsType[*Error](err); ok {
		return coded.Code
	}
	return Internal
}

// In says in which flag or key a fault is. It passes nil through.
func In(where string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: %w", where, err)
}
