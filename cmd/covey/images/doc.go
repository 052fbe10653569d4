// Package images tests --image against a real registry and real runtimes. It needs root, the build tag
// outside, and Debian's crun, runc, docker-registry and busybox-static.
package images
