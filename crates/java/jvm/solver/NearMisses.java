package exlonggen.solver;

import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Collection;
import java.util.Collections;
import java.util.List;
import javax.tools.ToolProvider;

/** A model's tests that compile but miss their throw, as programs to start from. They are read, and never run. */
final class NearMisses {
    private NearMisses() {}

    /** `name` is that of the class which `source` declares. */
    static List<Program> read(String name, String source, Catalog catalog, Generator generator, Goal goal) {
        List<Program> programs = new ArrayList<>();
        for (ClassFile test : compile(name, source)) {
            ClassFile hidden = catalog.tests.classes.put(test.name, test);
            try {
                programs.addAll(TestReader.read(test, catalog, generator, goal));
            } finally {
                catalog.tests.classes.compute(test.name, (key, own) -> hidden);
            }
        }
        programs.removeIf(program -> program.steps.isEmpty());
        return programs;
    }

    private static Collection<ClassFile> compile(String name, String source) {
        Path folder = null;
        try {
            folder = Files.createTempDirectory("test");
            Path file = Files.write(folder.resolve(name + ".java"), source.getBytes(StandardCharsets.UTF_8));
            String[] arguments = {"-proc:none", "-encoding", "UTF-8", "-d", folder.toString(), file.toString()};
            ToolProvider.getSystemJavaCompiler().run(null, null, new ByteArrayOutputStream(), arguments);
            return CodeMap.read(folder).values();
        } catch (IOException unwritable) {
            return Collections.emptyList();
        } finally {
            if (folder != null) {
                Effects.remove(folder.toFile());
            }
        }
    }
}
