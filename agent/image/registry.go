package image

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"runtime"
	"time"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/remote/transport"

	"github.com/covey-sched/covey/sched/model"
)

// pinPatience is well within what a client waits for an answer.
const pinPatience = 10 * time.Second

func ownPlatform() v1.Platform { return v1.Platform{OS: "linux", Architecture: runtime.GOARCH} }

// Pin returns the digest that a reference stands for now. The registry is asked only about a tag.
func Pin(ctx context.Context, reference string, login model.Login) (string, error) {
	parsed, err := name.ParseReference(reference)
	if err != nil {
		return "", model.Errorf(model.Invalid, "%.200q is not an image such as ubuntu:24.04 or registry.example/team/app:v1; an archive's path starts with ./ or ends in .tar", reference)
	}
	if digest, ok := parsed.(name.Digest); ok {
		return digest.DigestStr(), nil
	}
	ctx, cancel := context.WithTimeout(ctx, pinPatience)
	defer cancel()
	found, err := remote.Head(parsed, remote.WithContext(ctx), loggedIn(login))
	if err != nil {
		return "", model.Errorf(model.Conflict, "the image %s cannot be used: %.400v", reference, explainRegistry(parsed, err))
	}
	return found.Digest.String(), nil
}

// loggedIn uses the submitter's credentials alone, and never any that the node's own user has.
func loggedIn(login model.Login) remote.Option {
	if login == (model.Login{}) {
		return remote.WithAuth(authn.Anonymous)
	}
	return remote.WithAuth(authn.FromConfig(authn.AuthConfig{
		Username: login.Username, Password: login.Password, IdentityToken: login.IdentityToken, RegistryToken: login.RegistryToken,
	}))
}

func explainRegistry(reference name.Reference, err error) error {
	registry := reference.Context().RegistryStr()
	answer, answered := errors.AsType[*transport.Error](err)
	switch {
	case errors.Is(err, context.DeadlineExceeded):
		return fmt.Errorf("%s does not answer", registry)
	case !answered:
		return err
	case answer.StatusCode == http.StatusNotFound:
		return faultf("%s has no such image or tag", registry)
	case answer.StatusCode == http.StatusUnauthorized, answer.StatusCode == http.StatusForbidden:
		return faultf("%s denies access to it; check its name, or run `docker login %[1]s`", registry)
	}
	return err
}

// mayPass is for what the library's own quick retries do not cover, such as a download that breaks off.
func mayPass(err error) bool {
	answer, answered := errors.AsType[*transport.Error](err)
	_, broken := errors.AsType[*net.OpError](err)
	return broken || errors.Is(err, io.ErrUnexpectedEOF) || answered && answer.Temporary()
}

func fromRegistry(ctx context.Context, image *model.Image, login model.Login) (*source, error) {
	parsed, err := name.ParseReference(image.Name)
	if err != nil {
		return nil, err
	}
	found, err := remote.Image(parsed.Context().Digest(image.Digest), remote.WithContext(ctx), loggedIn(login), remote.WithPlatform(ownPlatform()))
	if err != nil {
		return nil, explainRegistry(parsed, err)
	}
	config, err := found.ConfigFile()
	if err != nil {
		return nil, explainRegistry(parsed, err)
	}
	layers, err := found.Layers()
	return &source{config, layers}, err
}
