package private

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"time"
)

// newKey returns a private key in its raw form. Whoever holds it is taken to be the cluster or its owner.
func newKey() ([]byte, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	return key.Bytes()
}

// certify returns a certificate that is its own authority, and good for both ends of a connection.
func certify(raw []byte) (*ecdsa.PrivateKey, []byte, error) {
	key, err := ecdsa.ParseRawPrivateKey(elliptic.P256(), raw)
	if err != nil {
		return nil, nil, err
	}
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: "covey private cluster"}, IsCA: true, BasicConstraintsValid: true,
		NotBefore: time.Now().AddDate(0, 0, -1), NotAfter: time.Now().AddDate(10, 0, 0),
		KeyUsage:    x509.KeyUsageDigitalSignature | x509.KeyUsageCertSign,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth},
	}
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	return key, certificate, err
}

// mutualTLS configures either end of a connection whose other end must hold the same key.
func mutualTLS(raw []byte) (*tls.Config, error) {
	key, certificate, err := certify(raw)
	if err != nil {
		return nil, err
	}
	return &tls.Config{
		Certificates: []tls.Certificate{{Certificate: [][]byte{certificate}, PrivateKey: key}},
		MinVersion:   tls.VersionTLS13, ClientAuth: tls.RequireAnyClientCert, SessionTicketsDisabled: true,
		InsecureSkipVerify: true, // the key is checked instead of a name
		VerifyConnection: func(state tls.ConnectionState) error {
			if !key.PublicKey.Equal(state.PeerCertificates[0].PublicKey) {
				return errors.New("the other end does not have the cluster's key")
			}
			return nil
		},
	}, nil
}

// newCredentials returns a certificate and its key, as PEM, for a recipe's services and clients.
func newCredentials() (certificatePEM, keyPEM []byte, err error) {
	raw, err := newKey()
	if err != nil {
		return nil, nil, err
	}
	key, certificate, err := certify(raw)
	if err != nil {
		return nil, nil, err
	}
	encoded, err := x509.MarshalPKCS8PrivateKey(key)
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate}), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: encoded}), err
}
