package cli

import (
	"testing"

	"github.com/reins/reins/client"
	reinsv1 "github.com/reins/reins/gen/reins/v1"
)

func TestAnErrorThatRepeatingCannotMendIsToldFromOneThatItMay(t *testing.T) {
	for reason, want := range map[reinsv1.ErrorReason]exitStatus{
		reinsv1.ErrorReason_ERROR_REASON_UPGRADE_NEEDED: exitUsage,
		reinsv1.ErrorReason_ERROR_REASON_NOT_ENFORCED:   exitFailed,
	} {
		if got := statusOf(&client.Error{Reason: reason}); got != want {
			t.Errorf("%v exits with %d, want %d", reason, got, want)
		}
	}
}
