//go:build !linux

package stdin

// countUnread is FIONREAD as macOS and the BSDs have it.
const countUnread = 0x4004667f
