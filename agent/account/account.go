// Package account looks up the machine's users, those of LDAP and SSSD too.
package account

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/user"
	"strconv"
	"strings"
	"sync"
	"time"
)

// Account is a user with their groups.
type Account struct {
	Name     string
	UID, GID uint32
	Groups   []uint32
	Home     string
}

// cacheTime spares each job a reading of the user database; a change of groups shows after it.
const cacheTime = 5 * time.Second

type cached struct {
	account Account
	err     error
	at      time.Time
}

var cache sync.Map

// ByName finds an account.
func ByName(name string) (Account, error) {
	account, err := find("name", name, user.Lookup)
	if err == nil && account.Name != name { // getent takes digits for a uid
		return Account{}, fmt.Errorf("%w %q", errUnknown, name)
	}
	return account, err
}

// ByUID finds an account.
func ByUID(uid uint32) (Account, error) { return find("uid", fmt.Sprint(uid), user.LookupId) }

func find(kind, key string, inFiles func(string) (*user.User, error)) (Account, error) {
	if entry, ok := cache.Load(kind + key); ok && time.Since(entry.(cached).at) < cacheTime {
		return entry.(cached).account, entry.(cached).err
	}
	account, err := lookUp(key, inFiles)
	if !errors.Is(err, errUnknown) { // a new account should work at once, and a slow directory be spared
		cache.Store(kind+key, cached{account, err, time.Now()})
	}
	return account, err
}

var errUnknown = errors.New("there is no account")

func lookUp(key string, inFiles func(string) (*user.User, error)) (Account, error) {
	var groups []string
	found, err := inFiles(key)
	if err == nil {
		groups, err = found.GroupIds()
	} else {
		found, groups, err = inNameService(key) // without cgo, os/user reads only the files
	}
	if err != nil {
		return Account{}, fmt.Errorf("%w %q", err, key)
	}
	ids := make([]uint32, 0, 2+len(groups))
	for _, text := range append([]string{found.Uid, found.Gid}, groups...) {
		id, err := strconv.ParseUint(text, 10, 32)
		if err != nil {
			return Account{}, fmt.Errorf("account %q: %w", key, err)
		}
		ids = append(ids, uint32(id))
	}
	return Account{Name: found.Username, Home: found.HomeDir, UID: ids[0], GID: ids[1], Groups: ids[1:]}, nil
}

func inNameService(key string) (*user.User, []string, error) {
	ctx, cancel := context.WithTimeout(context.Background(), 2*time.Second)
	defer cancel()
	line, err := exec.CommandContext(ctx, "getent", "--", "passwd", key).Output()
	fields := strings.Split(string(line), ":")
	if ctx.Err() == nil && (err != nil || len(fields) < 7) {
		return nil, nil, errUnknown
	}
	groups, err := exec.CommandContext(ctx, "id", "-G", "--", fields[0]).Output()
	if err != nil {
		return nil, nil, errors.New("the user database does not answer about")
	}
	return &user.User{Username: fields[0], Uid: fields[2], Gid: fields[3], HomeDir: fields[5]}, strings.Fields(string(groups)), nil
}

// Own returns the account of this process, which need not be in the user database.
func Own() Account {
	uid := uint32(os.Getuid())
	if account, err := ByUID(uid); err == nil {
		return account
	}
	return Account{Name: fmt.Sprint(uid), UID: uid, GID: uint32(os.Getgid()), Home: os.Getenv("HOME")}
}
