package consensus

import (
	"crypto/rand"
	"fmt"
	"strconv"
	"strings"
)

// Member is the caller's number for a node. Zero is nobody.
type Member uint32

// ID names a member and one life of its store, so a member that lost its log
// never votes as its former self. It is also the member's Raft address.
type ID string

func newID(member Member) ID { return ID(fmt.Sprintf("%d/%s", member, rand.Text()[:12])) }

// Member returns the member that id belongs to, or zero.
func (id ID) Member() Member {
	number, _, _ := strings.Cut(string(id), "/")
	member, _ := strconv.ParseUint(number, 10, 32)
	return Member(member)
}
