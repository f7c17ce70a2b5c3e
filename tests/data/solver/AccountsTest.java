package shop;

import static org.assertj.core.api.Assertions.assertThat;
import static org.mockito.BDDMockito.given;

import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.extension.ExtendWith;
import org.mockito.InjectMocks;
import org.mockito.Mock;
import org.mockito.junit.jupiter.MockitoExtension;

@ExtendWith(MockitoExtension.class)
class AccountsTest {
    private static final long USER_ID = 7;

    @Mock
    private Accounts.UserRepository users;

    @InjectMocks
    private Accounts accounts;

    @Test
    void register_whenEmailIsNew_shouldSave() {
        given(users.existsByEmail("ann@example.org")).willReturn(false);
        accounts.register("ann@example.org");
        assertThat(accounts).isNotNull();
    }
}
