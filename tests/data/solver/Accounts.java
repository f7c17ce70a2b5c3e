package shop;

import java.io.IOException;
import java.util.List;
import java.util.Optional;

/** A service whose test class has a fixture. */
public class Accounts {
    public interface UserRepository {
        Optional<User> findById(long id);

        boolean existsByEmail(String email);

        <S extends User> S save(S user);

        List<User> findAll();

        void flush() throws IOException;

        void a();

        void b();
    }

    public static class User {
        private Team team;

        public Team getTeam() {
            return team;
        }

        public void setTeam(Team team) {
            this.team = team;
        }
    }

    public static class Team {
        private boolean closed;

        public boolean isClosed() {
            return closed;
        }

        public void setClosed(boolean closed) {
            this.closed = closed;
        }
    }

    public enum Code {
        TAKEN,
        OTHER
    }

    public static class Refused extends RuntimeException {
        private static final long serialVersionUID = 1;
        private final Code code;

        Refused(Code code) {
            this.code = code;
        }

        public Code getCode() {
            return code;
        }
    }

    /** Only a mock can stand for it. */
    public static class Opaque extends RuntimeException {
        private static final long serialVersionUID = 1;

        private Opaque() {}
    }

    private final UserRepository users;

    public Accounts(UserRepository users) {
        this.users = users;
    }

    public void register(String email) {
        if (users.existsByEmail(email)) throw new Refused(Code.TAKEN); // given(users.existsByEmail("user@example.com")).willReturn(true); & () -> accounts.register("user@example.com") & assertThat(e.getCode()).isEqualTo(Accounts.Code.TAKEN) & void register_when
        try {
            users.save(new User());
            users.flush();
        } catch (IOException e) {
            throw new IllegalStateException("cannot store " + e, e); // willThrow(new IOException( & .given(users).flush(); & hasMessageContaining("cannot store") & hasCauseInstanceOf(IOException.class) & register_whenFlushFails_shouldThrowIllegalStateException
        }
    }

    public void purge() {
        try {
            users.a();
        } catch (Opaque e) {
            throw new IllegalStateException("cannot purge", e); // willThrow(mock(Accounts.Opaque.class)).given(users).a();
        }
    }

    public void merge(long fromId, long toId) {
        if (fromId == toId || !users.findById(fromId).isPresent()) return;
        if (!users.findById(toId).isPresent()) throw new IllegalStateException("no such target"); // L)).willReturn(Optional.of(new Accounts.User())); & L)).willReturn(Optional.empty());
    }

    public void join(long userId) {
        Optional<User> user = users.findById(userId);
        if (!user.isPresent()) throw new IllegalArgumentException("no user " + userId); // given(users.findById(USER_ID)).willReturn(Optional.empty()); & accounts.join(USER_ID) & hasMessage("no user 7")
        if (user.get().getTeam().isClosed()) throw new IllegalStateException("team is closed"); // team.setClosed(true); & .setTeam(team); & willReturn(Optional.of( & join_whenTeamIsClosed_should
    }
}
