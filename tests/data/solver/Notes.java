package shop;

import jakarta.validation.Valid;
import jakarta.validation.constraints.Email;
import jakarta.validation.constraints.NotBlank;
import org.springframework.http.HttpStatus;
import org.springframework.http.ResponseEntity;
import org.springframework.web.bind.annotation.*;

@RestController
@RequestMapping("/notes")
public class Notes {
    public interface NoteRepository {
        String find(long id);

        boolean has(String title);
    }

    public static class Note {
        @NotBlank
        public String title;

        @NotBlank
        @Email
        public String author;
    }

    @RestControllerAdvice
    public static class Errors {
        @ExceptionHandler(IllegalStateException.class)
        public ResponseEntity<String> conflict(IllegalStateException e) {
            return ResponseEntity.status(HttpStatus.CONFLICT).body(e.getMessage());
        }
    }

    private final NoteRepository repository;

    public Notes(NoteRepository repository) {
        this.repository = repository;
    }

    @GetMapping("/{id:\\d+}")
    public String show(@PathVariable("id") long id) {
        String note = repository.find(id);
        if (note == null) throw new IllegalArgumentException("no such note"); // when(repository.find(1L)).thenReturn(null); & mockMvc.perform(get("/notes/{id}", 1L)) & IllegalArgumentException.class & "no such note"
        return note;
    }

    @PostMapping
    public void add(@Valid @RequestBody Note note) { // .content("{\"author\":\"user@example.com\"}") & status().isBadRequest() & addReturnsBadRequestWhenTitleIsMissing
        if (repository.has(note.title)) throw new IllegalStateException("title taken"); // when(repository.has("title")).thenReturn(true); & post("/notes") & status().isConflict() & content().string("title taken")
    }
}
