// Package trust makes and checks a cluster's keys, certificates and the tokens of its containers.
package trust

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/binary"
	"encoding/hex"
	"hash"
	"net"
	"time"

	"github.com/covey-sched/covey/node/api"
	"github.com/covey-sched/covey/sched/model"
)

const (
	certificateLife = 365 * 24 * time.Hour
	// backdating lets a client whose clock is behind accept a new certificate.
	backdating = 48 * time.Hour
)

// RandomKey returns a key for AES-256 or HMAC.
func RandomKey() []byte {
	key := make([]byte, 32)
	_, _ = rand.Read(key) // documented never to fail
	return key
}

// NewKey returns a private key in DER form. P-256 is the curve that browsers accept too.
func NewKey() ([]byte, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	return x509.MarshalECPrivateKey(key)
}

// NewSecrets makes those of a new cluster.
func NewSecrets() (model.Secrets, error) {
	secrets := model.Secrets{Gossip: RandomKey(), Containers: RandomKey()}
	var err error
	if secrets.AuthorityKey, err = NewKey(); err != nil {
		return secrets, err
	}
	key, err := x509.ParseECPrivateKey(secrets.AuthorityKey)
	if err != nil {
		return secrets, err
	}
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: "covey cluster"}, IsCA: true, BasicConstraintsValid: true, MaxPathLenZero: true,
		KeyUsage:  x509.KeyUsageCertSign,
		NotBefore: time.Unix(0, 0), NotAfter: time.Date(9999, time.December, 31, 23, 59, 59, 0, time.UTC), // RFC 5280's "no expiry"
	}
	secrets.Authority, err = x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	return secrets, err
}

// KeyOf returns the identity that goes with a public key in DER form.
func KeyOf(publicKey []byte) model.Key {
	sum := sha256.Sum256(publicKey)
	return model.Key(hex.EncodeToString(sum[:]))
}

// Issue answers a signing request, and returns whose key it holds.
func Issue(secrets *model.Secrets, request []byte, name, address string, now time.Time) (certificate []byte, key model.Key, err error) {
	parsed, err := x509.ParseCertificateRequest(request)
	if err == nil {
		err = parsed.CheckSignature()
	}
	if err != nil {
		return nil, "", model.Errorf(model.Invalid, "the signing request is not valid: %v", err)
	}
	authority, err := x509.ParseCertificate(secrets.Authority)
	if err != nil {
		return nil, "", err
	}
	authorityKey, err := x509.ParseECPrivateKey(secrets.AuthorityKey)
	if err != nil {
		return nil, "", err
	}
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: name}, NotBefore: now.Add(-backdating), NotAfter: now.Add(certificateLife),
		KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth},
	}
	if host, _, _ := net.SplitHostPort(address); net.ParseIP(host) != nil {
		template.IPAddresses = []net.IP{net.ParseIP(host)}
	}
	certificate, err = x509.CreateCertificate(rand.Reader, template, authority, parsed.PublicKey, authorityKey)
	return certificate, KeyOf(parsed.RawSubjectPublicKeyInfo), err
}

// Identity is a node's key with its certificates, all in DER form.
type Identity struct {
	Key                    []byte
	Certificate, Authority []byte
}

// Request returns a signing request for the key.
func (i *Identity) Request() ([]byte, error) {
	key, err := x509.ParseECPrivateKey(i.Key)
	if err != nil {
		return nil, err
	}
	return x509.CreateCertificateRequest(rand.Reader, &x509.CertificateRequest{}, key)
}

// TLS returns the identity as the port presents it.
func (i *Identity) TLS() (*tls.Certificate, error) {
	key, err := x509.ParseECPrivateKey(i.Key)
	if err != nil {
		return nil, err
	}
	leaf, err := x509.ParseCertificate(i.Certificate)
	return &tls.Certificate{Certificate: [][]byte{i.Certificate, i.Authority}, PrivateKey: key, Leaf: leaf}, err
}

// NeedsRenewal reports whether a certificate is past half its life, not yet valid, or for another address.
func NeedsRenewal(leaf *x509.Certificate, address string, now time.Time) bool {
	host, _, _ := net.SplitHostPort(address)
	return now.Before(leaf.NotBefore) || leaf.NotAfter.Sub(now) < certificateLife/2 || leaf.VerifyHostname(host) != nil
}

// Signer makes the tokens of containers, for one goroutine.
type Signer struct {
	authority api.Fingerprint
	mac       hash.Hash
}

// NewSigner returns that of a cluster.
func NewSigner(secrets *model.Secrets) *Signer {
	return &Signer{authority: api.FingerprintOf(secrets.Authority), mac: hmac.New(sha256.New, secrets.Containers)}
}

// Token returns a container's token: its id and a signature, so nothing needs storing.
func (s *Signer) Token(id model.ContainerID) api.Token {
	token := api.Token{Kind: api.ContainerToken, Authority: s.authority}
	binary.BigEndian.PutUint64(token.Secret[:], uint64(id))
	s.mac.Reset()
	s.mac.Write(token.Secret[:8])
	copy(token.Secret[8:], s.mac.Sum(nil))
	return token
}

// ContainerOf returns the container that token was made for, or zero if it is forged.
func ContainerOf(secrets *model.Secrets, token api.Token) model.ContainerID {
	id := model.ContainerID(binary.BigEndian.Uint64(token.Secret[:]))
	if genuine := NewSigner(secrets).Token(id); !hmac.Equal(genuine.Secret[:], token.Secret[:]) {
		return 0
	}
	return id
}
