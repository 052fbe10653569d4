package kit

import (
	"fmt"
	"testing"
	"time"
)

func TestVariables(t *testing.T) {
	t.Setenv("OWN", "own")
	const list = `A=1=2,B="x,y",OWN, UNSET,,C=it's`
	plain, quoted := map[string]string{}, map[string]string{}
	if err := AddVariables(plain, list); err != nil || fmt.Sprint(plain) != "map[A:1=2 B:x,y C:it's OWN:own UNSET:]" {
		t.Error(plain, err)
	}
	if err := AddQuotedVariables(quoted, list); err != nil || quoted["B"] != `"x,y"` {
		t.Error(quoted, err)
	}
	if AddVariables(plain, "=1") == nil {
		t.Error("a value without a name was taken")
	}
}

func TestDateTime(t *testing.T) {
	now := time.Date(2027, 1, 31, 15, 0, 0, 0, time.UTC)
	for given, want := range map[string][2]string{ // as it stands, and ahead
		"1600": {"2027-01-31 16:00:00", "2027-01-31 16:00:00"}, "1400.30": {"2027-01-31 14:00:30", "2027-02-01 14:00:30"},
		"301200": {"2027-01-30 12:00:00", "2027-03-30 12:00:00"}, "02291200": {"", "2028-02-29 12:00:00"},
		"2601011200": {"2026-01-01 12:00:00", "2026-01-01 12:00:00"}, "13011200": {}, "120": {}, "1200.5": {}, "noon": {},
	} {
		for i := range want {
			if at, err := ParseDateTime(given, now, i == 1); (err != nil) != (want[i] == "") || err == nil && at.Format(time.DateTime) != want[i] {
				t.Errorf("%s, ahead %v: got %v, %v; want %q", given, i == 1, at, err, want[i])
			}
		}
	}
}
