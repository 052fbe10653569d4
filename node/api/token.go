package api

import (
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"encoding/binary"
	"encoding/hex"
	"hash/crc32"
	"net"
	"strings"

	"github.com/covey-sched/covey/sched/model"
)

// TokenKind is the prefix of a token, which says what it is for.
type TokenKind string

// The kinds of token.
const (
	UserToken      TokenKind = "covey-user-"
	ContainerToken TokenKind = "covey-task-"
	Invitation     TokenKind = "covey-join-"
)

// Fingerprint identifies a cluster's certificate authority.
type Fingerprint [20]byte

// FingerprintOf takes a certificate in DER form.
func FingerprintOf(authority []byte) Fingerprint {
	sum := sha256.Sum256(authority)
	return Fingerprint(sum[:])
}

// Token proves its holder to a cluster, and the cluster to its holder.
type Token struct {
	Kind      TokenKind
	Authority Fingerprint
	Secret    [24]byte
	// Addresses are where an invited node finds the cluster.
	Addresses []string
}

// String ends with a checksum, so that a token that was cut short is called that.
func (t Token) String() string {
	data := append(append(t.Authority[:], t.Secret[:]...), strings.Join(t.Addresses, ",")...)
	return string(t.Kind) + base64.RawURLEncoding.EncodeToString(binary.BigEndian.AppendUint32(data, crc32.ChecksumIEEE(data)))
}

// ParseToken undoes Token.String.
func ParseToken(text string) (token Token, err error) {
	for _, kind := range []TokenKind{UserToken, ContainerToken, Invitation} {
		encoded, ok := strings.CutPrefix(strings.TrimSpace(text), string(kind))
		if !ok {
			continue
		}
		data, err := base64.RawURLEncoding.Strict().DecodeString(encoded)
		end, fixed := len(data)-crc32.Size, len(token.Authority)+len(token.Secret)
		if err != nil || end < fixed || binary.BigEndian.Uint32(data[end:]) != crc32.ChecksumIEEE(data[:end]) {
			return token, model.Errorf(model.Unauthenticated, "the token is cut short or mistyped; copy it again")
		}
		token.Kind = kind
		copy(token.Secret[:], data[copy(token.Authority[:], data):])
		if end > fixed {
			token.Addresses = strings.Split(string(data[fixed:end]), ",")
		}
		return token, nil
	}
	return token, model.Errorf(model.Unauthenticated, "that is not a covey token; `covey token create` makes one for a user and `covey invite` for a node")
}

// Digest is all that the cluster keeps of the secret.
func (t Token) Digest() model.Digest { return model.DigestOf(t.Secret[:]) }

// TokenID returns the id under which a token is listed and revoked.
func TokenID(secret model.Digest) string { return hex.EncodeToString([]byte(secret[:6])) }

// TLS returns a client's configuration that trusts the token's cluster and nothing else.
func (t Token) TLS() *tls.Config {
	return &tls.Config{
		MinVersion:         tls.VersionTLS13,
		InsecureSkipVerify: true, //nolint:gosec // replaced by the check below: any node will do, whatever its name
		VerifyConnection: func(state tls.ConnectionState) error {
			chain := state.PeerCertificates
			if len(chain) != 2 || FingerprintOf(chain[1].Raw) != t.Authority {
				return model.Errorf(model.Unauthenticated, "the token is for another cluster than the one that answered")
			}
			roots := x509.NewCertPool()
			roots.AddCert(chain[1])
			if _, err := chain[0].Verify(x509.VerifyOptions{Roots: roots}); err != nil {
				return model.Errorf(model.Unauthenticated, "the node's certificate is refused (are the clocks right?): %v", err)
			}
			return nil
		},
	}
}

// WithPort adds the default port to an address that has none.
func WithPort(address string) string {
	if _, _, err := net.SplitHostPort(address); err == nil {
		return address
	}
	return net.JoinHostPort(strings.Trim(address, "[]"), DefaultPort)
}
