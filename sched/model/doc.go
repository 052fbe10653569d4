// Package model is covey's shared vocabulary and its one msgpack codec.
//
// Stored and wire forms are msgpack maps keyed by Go field name, so renaming a
// field of a stored type changes the format. Enumerations only ever grow.
package model

// Format is the version of the data folder, the log entries and the snapshots.
const Format = 1

// CheckFormat refuses data that a later release wrote.
func CheckFormat(what string, format int) error {
	if format > Format {
		return Errorf(NewerFormat, "%s has format %d and this covey reads up to format %d; install a newer covey",
			what, format, Format)
	}
	return nil
}
