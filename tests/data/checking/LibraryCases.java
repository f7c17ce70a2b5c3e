package demo;

import static org.assertj.core.api.Assertions.*;
import static org.mockito.Mockito.*;

import org.junit.jupiter.api.Test;

class LibraryCases {
    // negative: verified
    @Test void thrownBy() { assertThatIllegalArgumentException().isThrownBy(() -> Subject.check(-1)); }
    // negative: verified
    @Test void caught() {
        Throwable thrown = catchThrowable(() -> Subject.check(-1));
        assertThat(thrown).isInstanceOf(IllegalArgumentException.class);
    }
    // negative: if nothing were thrown
    @Test void onlyCaught() { catchThrowableOfType(IllegalArgumentException.class, () -> Subject.check(-1)); }
    // negative: if another type were thrown
    @Test void onlyMessage() { assertThatThrownBy(() -> Subject.check(-1)).hasMessageContaining("negative"); }
    // closed: verified
    @Test void spied() { assertThatThrownBy(spy(new Subject())::closed).isInstanceOf(UnsupportedOperationException.class); }
    // closed: from another statement
    @Test void mocked() {
        Subject subject = mock(Subject.class);
        doThrow(new UnsupportedOperationException()).when(subject).closed();
        assertThatThrownBy(subject::closed).isInstanceOf(UnsupportedOperationException.class);
    }
}
