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
	at      time.Time
}

var cache sync.Map

// ByName finds an account.
func ByName(name string) (Account, error) {
	account, err := find("name", name, user.Lookup)
	if err == nil && account.Name != name { // getent takes digits for a uid
		return Account{}, fmt.Errorf("there is no account %q", name)
	}
	return account, err
}

// ByUID finds an account.
func ByUID(uid uint32) (Account, error) { return find("uid", fmt.Sprint(uid), user.LookupId) }

func find(kind, key string, inFiles func(string) (*user.User, error)) (Account, error) {
	if entry, ok := cache.Load(kind + key); ok && time.Since(entry.(cached).at) < cacheTime {
		return entry.(cached).account, nil
	}
	var groups []string
	found, err := inFiles(key)
	if err == nil {
		groups, err = found.GroupIds()
	} else {
		found, groups, err = inNameService(key) // without cgo, os/user reads only the files
	}
	if err != nil {
		return Account{}, fmt.Errorf("there is no account %q", key)
	}
	ids := make([]uint32, 0, 2+len(groups))
	for _, text := range append([]string{found.Uid, found.Gid}, groups...) {
		id, err := strconv.ParseUint(text, 10, 32)
		if err != nil {
			return Account{}, fmt.Errorf("account %q: %w", key, err)
		}
		ids = append(ids, uint32(id))
	}
	account := Account{Name: found.Username, Home: found.HomeDir, UID: ids[0], GID: ids[1], Groups: ids[1:]}
	cache.Store(kind+key, cached{account, time.Now()})
	return account, nil
}

func inNameService(key string) (*user.User, []string, error) {
	ctx, cancel := context.WithTimeout(context.Background(), 2*time.Second)
	defer cancel()
	line, err := exec.CommandContext(ctx, "getent", "--", "passwd", key).Output()
	fields := strings.Split(string(line), ":")
	if err != nil || len(fields) < 7 {
		return nil, nil, errors.New("not found")
	}
	groups, err := exec.CommandContext(ctx, "id", "-G", "--", fields[0]).Output()
	return &user.User{Username: fields[0], Uid: fields[2], Gid: fields[3], HomeDir: fields[5]}, strings.Fields(string(groups)), err
}

// Own returns the account of this process, which need not be in the user database.
func Own() Account {
	uid := uint32(os.Getuid())
	if account, err := ByUID(uid); err == nil {
		return account
	}
	return Account{Name: fmt.Sprint(uid), UID: uid, GID: uint32(os.Getgid()), Home: os.Getenv("HOME")}
}
