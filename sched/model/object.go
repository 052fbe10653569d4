package model

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// Object names content that is too large for the log, such as a job's input: whose it is, its SHA-256 and its size.
// Since the owner is part of the name, knowing a digest gives nobody another user's content.
type Object string

const ownerDigits = 16

// NewObject names a user's content.
func NewObject(owner User, digest []byte, size Bytes) Object {
	return Object(fmt.Sprintf("%s-%x-%d", ownerTag(owner), digest, int64(size)))
}

func ownerTag(owner User) string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%q %d", owner.Name, owner.UID))
	return hex.EncodeToString(sum[:ownerDigits/2])
}

// Check accepts what NewObject returns, which is also safe as a file's name.
func (o Object) Check() error {
	if parts := strings.Split(string(o), "-"); len(parts) != 3 || len(parts[0]) != ownerDigits || len(parts[1]) != 2*sha256.Size ||
		strings.Trim(string(o), "0123456789abcdef-") != "" || strconv.FormatInt(int64(o.Size()), 10) != parts[2] {
		return Errorf(Invalid, "%.120q is not the id of stored content; POST /v1/objects returns one", string(o))
	}
	return nil
}

// BelongsTo reports whether user stored it.
func (o Object) BelongsTo(user User) bool { return strings.HasPrefix(string(o), ownerTag(user)) }

// HasDigest reports whether its content has that SHA-256.
func (o Object) HasDigest(digest []byte) bool {
	return strings.HasPrefix(string(o[ownerDigits+1:]), hex.EncodeToString(digest))
}

// Size returns the length of its content.
func (o Object) Size() Bytes {
	size, _ := strconv.ParseInt(string(o[strings.LastIndexByte(string(o), '-')+1:]), 10, 64)
	return Bytes(size)
}

// Input is a tar archive that is unpacked into each task's scratch folder.
type Input struct {
	// Name is only for people.
	Name    string
	Archive Object
}

// LineMark stands in a command's arguments for the task's line.
const LineMark = "{}"

// Objects returns the stored content that a job needs, each once.
func (s *Spec) Objects() (objects []Object) {
	for _, input := range s.Inputs {
		objects = append(objects, input.Archive)
	}
	if s.Lines != "" {
		objects = append(objects, s.Lines)
	}
	if s.Image != nil && s.Image.Archive != "" {
		objects = append(objects, s.Image.Archive)
	}
	slices.Sort(objects)
	return slices.Compact(objects)
}
