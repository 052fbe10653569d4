package torque

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strings"

	"github.com/kballard/go-shellquote"

	"github.com/covey-sched/covey/cmd/covey/cli"
	"github.com/covey-sched/covey/cmd/covey/dropin/kit"
	"github.com/covey-sched/covey/cmd/covey/script"
	"github.com/covey-sched/covey/node/api"
)

const (
	// tagPrefix marks the tags that are a job's attributes, and resourcePrefix those of them that are its resource list.
	tagPrefix      = "pbs."
	resourcePrefix = "Resource_List."
)

// submitter is who submits a job, and from where.
type submitter struct {
	kit.Account
	dir, host string
	remote    bool
}

func newSubmitter(c *kit.Call) (submitter, error) {
	account, accountErr := kit.OwnAccount()
	dir, dirErr := os.Getwd()
	host, hostErr := os.Hostname()
	return submitter{account, dir, host, c.Client.IsRemote()}, errors.Join(accountErr, dirErr, hostErr)
}

// draft is a request on its way to being a job.
type draft struct {
	*request
	*shape
	from submitter
}

// draft settles what a request means by itself, before any of Torque's defaults.
func (r *request) draft() (d draft, err error) {
	d.request = r
	if d.from, err = newSubmitter(r.call); err != nil {
		return d, err
	}
	if d.shape, err = applyResources(r.call, r.resources, r.wantsOwnNodes, &r.job); err != nil {
		return d, err
	}
	if r.job.Queue, err = queueOf(r.call, r.destination); err == nil && r.project != "" {
		var queue string
		queue, err = r.call.Project(r.project)
		r.job.Queue = cmp.Or(queue, r.job.Queue)
	}
	if limit := r.attributes["max_run_subjobs"]; limit != "" && r.job.Array != "" {
		r.job.Array += "%" + limit
	}
	var workErr, initErr error
	r.workDir, workErr = d.from.resolve(cmp.Or(r.workDir, "."))
	if r.initDir != "" {
		r.job.Workdir, initErr = d.from.resolve(r.initDir)
		if _, missing := os.Stat(r.job.Workdir); missing != nil && !d.from.remote {
			initErr = fmt.Errorf("-d: %w", missing)
		}
	}
	r.job.Tags = r.tags()
	r.job.Tags[tagPrefix+"init_work_dir"], r.job.Tags[tagPrefix+"submit_host"] = r.workDir, d.from.host
	return d, cmp.Or(err, workErr, initErr)
}

func (r *request) tags() map[string]string {
	tags := map[string]string{}
	for name, value := range r.attributes {
		tags[tagPrefix+name] = value
	}
	for name, value := range r.resources {
		tags[tagPrefix+resourcePrefix+name] = value
	}
	for name, value := range map[string]string{"Join_Path": r.join, "Keep_Files": r.keep} {
		if value != "" {
			tags[tagPrefix+name] = value
		}
	}
	if r.wantsOwnNodes {
		tags[tagPrefix+"node_exclusive"] = "True"
	}
	if r.subjobs {
		tags[tagPrefix+"array"] = "True"
	}
	return tags
}

// resolve makes a folder's path absolute. No shell has seen the ~ of a directive.
func (s submitter) resolve(path string) (string, error) {
	if rest, atHome := strings.CutPrefix(path+"/", "~/"); atHome {
		return s.inHome(rest, path)
	} else if filepath.IsAbs(path) {
		return path, nil
	}
	return filepath.Join(s.dir, path), nil
}

func (s submitter) inHome(path, what string) (string, error) {
	if s.remote {
		return "", fmt.Errorf("%.80s needs the home folder, which a remote client does not know; give absolute paths to -d, -o and -e", what)
	}
	return filepath.Join(s.Home, path), nil
}

// command returns the script's name and arguments.
func (r *request) command(name string) ([]string, error) {
	arguments, err := shellquote.Split(r.arguments)
	if err != nil {
		return nil, fmt.Errorf("-F: %s", strings.ToLower(err.Error()))
	}
	return append([]string{name}, arguments...), nil
}

// translate leaves the start of the job to covey, but for what the directives say of it.
func translate(c *kit.Call, s *script.Script) (t cli.Translation, err error) {
	r := newRequest(c)
	if err := r.readDirectives(s, prefix); err != nil {
		return t, err
	}
	if r.interactive || r.block || r.arguments != "" {
		return t, errors.New("-I, -F and -W block are for qsub; `covey run` waits for a job, and a script's arguments follow its name")
	}
	d, err := r.draft()
	if err != nil {
		return t, err
	}
	if r.job.Output, r.job.Error, err = d.streams(false); err != nil {
		return t, err
	}
	if r.shell != "" && r.interpreter(s) == nil {
		r.job.Manner = cmp.Or(r.job.Manner, &api.Manner{})
		r.job.Manner.Interpreter = []string{r.shell}
	}
	t.Job, t.Finish = r.job, d.addVariables
	t.Job.Env = maps.Clone(r.job.Env)
	return t, nil
}
