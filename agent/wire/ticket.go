package wire

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"encoding/binary"
	"hash/crc32"
	"strings"

	"github.com/covey-sched/covey/sched/model"
)

// Holder is a digest of the credentials to which a ticket was given.
type Holder [12]byte

// Ticket is the token of a grant. Its proof is keyed with the container's own token, which only the leader and the keeper know before the launch.
type Ticket struct {
	Node      model.NodeID
	Keeper    model.Incarnation
	Container model.ContainerID
	Holder    Holder
	Proof     [16]byte
}

const (
	ticketPrefix = "covey-grant-"
	ticketSize   = 4 + 8 + 8 + len(Holder{}) + len(Ticket{}.Proof)
)

// ErrForged refuses a ticket that the leader never gave out.
var ErrForged = &model.Error{Code: model.Forbidden, Message: "the token is not that of this container's grant"}

// Sign fills in the proof.
func (t *Ticket) Sign(containerToken string) {
	mac := hmac.New(sha256.New, []byte(containerToken))
	mac.Write(t.bytes()[:ticketSize-len(t.Proof)])
	copy(t.Proof[:], mac.Sum(nil))
}

// IsSignedWith reports whether the proof is right.
func (t Ticket) IsSignedWith(containerToken string) bool {
	given := t.Proof
	t.Sign(containerToken)
	return hmac.Equal(given[:], t.Proof[:])
}

func (t *Ticket) bytes() []byte {
	data := binary.BigEndian.AppendUint32(make([]byte, 0, ticketSize+crc32.Size), uint32(t.Node))
	data = binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(data, uint64(t.Keeper)), uint64(t.Container))
	return append(append(data, t.Holder[:]...), t.Proof[:]...)
}

// String ends with a checksum, so that a damaged ticket is refused without a wait for its container.
func (t *Ticket) String() string {
	data := t.bytes()
	return ticketPrefix + base64.RawURLEncoding.EncodeToString(binary.BigEndian.AppendUint32(data, crc32.ChecksumIEEE(data)))
}

// ParseTicket undoes String.
func ParseTicket(text string) (t Ticket, err error) {
	encoded, prefixed := strings.CutPrefix(text, ticketPrefix)
	data, err := base64.RawURLEncoding.Strict().DecodeString(encoded)
	if !prefixed || err != nil || len(data) != ticketSize+crc32.Size || binary.BigEndian.Uint32(data[ticketSize:]) != crc32.ChecksumIEEE(data[:ticketSize]) {
		return t, model.Errorf(model.Forbidden, "that is not the token of a grant, or it is cut short or altered")
	}
	_, err = binary.Decode(data, binary.BigEndian, &t)
	return t, err
}
