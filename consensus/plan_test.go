package consensus

import (
	"fmt"
	"slices"
	"testing"

	"pgregory.net/rapid"
)

func idOf(member int) ID { return ID(fmt.Sprint(member, "/life")) }

// settle takes steps until none is left. A fit member catches up as soon as it is added.
func settle(t interface{ Fatalf(string, ...any) }, servers []server, candidates []Candidate) (voters []Candidate, after []server) {
	for steps := 0; ; steps++ {
		for i, s := range servers {
			servers[i].current = candidates[s.id.Member()-1].Fitness == Fit
		}
		if !hasMajority(servers) || steps > 30 {
			t.Fatalf("step %d left %+v", steps, servers)
		}
		next := nextStep(idOf(1), servers, candidates)
		if next.action == rest {
			break
		}
		servers = next.applyTo(servers)
	}
	for _, s := range servers {
		if s.votes {
			voters = append(voters, candidates[s.id.Member()-1])
		}
	}
	return voters, servers
}

func TestVotersSettleWithoutRiskingTheMajority(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var candidates []Candidate
		for member := range rapid.IntRange(3, 9).Draw(t, "members") {
			rack := rapid.SampledFrom([]string{"a", "a", "b", "c"}).Draw(t, "rack")
			candidates = append(candidates, Candidate{Member: Member(member + 1), ID: idOf(member + 1), Rack: rack, Fitness: Fit})
		}
		servers := []server{{id: idOf(1), votes: true}}
		for alive := len(candidates); alive >= 2; alive-- {
			var voters []Candidate
			voters, servers = settle(t, servers, candidates)
			want, racks, votingRacks := 3, map[string]bool{}, map[string]bool{}
			if alive >= 5 {
				want = 5
			}
			for _, c := range candidates[:alive] {
				racks[c.Rack] = true
			}
			for _, c := range voters {
				if c.Fitness == Fit {
					votingRacks[c.Rack] = true
				} else if alive >= 3 {
					t.Fatalf("dead member %d still votes", c.Member)
				}
			}
			if len(voters) != want || len(servers) != want || len(votingRacks) != len(racks) {
				t.Fatalf("with %d alive: %+v", alive, voters)
			}
			candidates[alive-1].Fitness = Unfit
		}
	})
}

func TestTheSecondOfTwoIsKeptCaughtUp(t *testing.T) {
	candidates := []Candidate{{Member: 1, ID: idOf(1), Fitness: Fit}, {Member: 2, ID: idOf(2), Fitness: Fit}}
	for _, start := range [][]server{{{id: idOf(1), votes: true}}, {{id: idOf(1), votes: true}, {id: idOf(2), votes: true}}} {
		if _, got := settle(t, start, candidates); !slices.Equal(got, []server{{idOf(1), true, true}, {idOf(2), false, true}}) {
			t.Errorf("got %+v", got)
		}
	}
}

func TestNothingMovesWhileInDoubt(t *testing.T) {
	servers := []server{{idOf(1), true, true}, {idOf(2), true, true}, {idOf(3), true, false}, {idOf(4), false, false}}
	candidates := []Candidate{{1, idOf(1), "", Fit, false}, {2, idOf(2), "", Fit, false}, {3, "", "", Unfit, false}, {4, idOf(4), "", Fit, false}}
	if next := nextStep(idOf(1), servers, candidates); next.action != wait {
		t.Errorf("with the successor behind: %+v", next)
	}
	servers[3].current, candidates[2].Fitness = true, Unsure
	if next := nextStep(idOf(1), servers, candidates); next.action != wait {
		t.Errorf("with a voter that may be restarting: %+v", next)
	}
	candidates[2].Fitness, candidates[3].Lacking = Unfit, true
	if next := nextStep(idOf(1), servers, candidates); next.action != wait {
		t.Errorf("with a successor that lacks what is kept beside the log: %+v", next)
	}
}

func TestARemovedVoterGoesFirst(t *testing.T) {
	servers := []server{{idOf(1), true, true}, {idOf(2), true, true}, {idOf(3), true, true}}
	if next := nextStep(idOf(1), servers, []Candidate{{1, idOf(1), "", Fit, false}, {2, idOf(2), "", Fit, false}}); next != (step{remove, idOf(3)}) {
		t.Errorf("got %+v", next)
	}
}
