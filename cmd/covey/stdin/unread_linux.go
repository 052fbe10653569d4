package stdin

import "golang.org/x/sys/unix"

// countUnread is FIONREAD.
const countUnread = unix.TIOCINQ
